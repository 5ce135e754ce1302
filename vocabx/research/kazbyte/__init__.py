"""KazByte: a byte interface around a pretrained body."""
