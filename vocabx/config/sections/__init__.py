"""The sections of params.yaml, with their defaults, limits and descriptions."""
