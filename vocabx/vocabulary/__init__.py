"""From conversations to the cheapest vocabulary."""
