"""The engines that can serve a model folder."""
