"""Scores predictions against a native structure."""
