"""Published methods that stand apart from the product: FragMend, KazByte and UBTree."""
