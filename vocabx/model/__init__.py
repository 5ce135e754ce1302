"""Load, probe, resize and decode a model. This code takes ids and tensors."""
