"""The params, and where a project keeps its files."""
