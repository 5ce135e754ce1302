"""The file in data/probe that lists the words and fragments which a vocabulary may take."""

ITEMS = "items.parquet"
