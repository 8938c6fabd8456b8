"""Training of distance networks and secondary-structure models."""
