"""From conversations to a tokenizer folder: mining, counting, estimating, selecting and pruning. No torch here."""
