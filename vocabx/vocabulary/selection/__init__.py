"""Choose among the candidates, and prune the base."""
