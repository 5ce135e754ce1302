"""Published methods beside the product: FragMend, UBTree and KazByte. They use the main path, which imports none."""
