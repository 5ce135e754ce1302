"""Measure and judge cost and quality."""
