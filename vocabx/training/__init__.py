"""The training loop, and the recipes for a model and its new rows."""
