"""Read a base tokenizer, edit it, and write it."""
