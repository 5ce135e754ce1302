"""KazByte: a byte interface around a pretrained body, which is the base model without its embedding and head."""
