"""The stages of stages/bytes/dvc.yaml."""
