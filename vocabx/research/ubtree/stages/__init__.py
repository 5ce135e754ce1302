"""The stages of stages/draft/dvc.yaml."""
