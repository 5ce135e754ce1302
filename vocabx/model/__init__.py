"""Resize a model to a new vocabulary, and fine-tune it. This code takes ids and tensors."""
