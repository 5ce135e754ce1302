"""Put requests to a model on an engine."""
