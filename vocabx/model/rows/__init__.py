"""Ways to start the rows of new tokens that need no training."""
