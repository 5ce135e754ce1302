"""Prefect flows over the DVC pipeline. Their code is in vocabx, so that an upgrade reaches every project."""
