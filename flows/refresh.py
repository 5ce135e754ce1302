"""The flow that `vocabx schedule` serves, as an entry point for your own deployments: `flows/refresh.py:refresh`."""

from vocabx.operating.flows import refresh

__all__ = ["refresh"]
