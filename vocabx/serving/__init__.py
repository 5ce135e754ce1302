"""Run both models on an engine, and measure cost and quality."""
