"""Data sets, the feature cache and training crops."""
