"""Distances, angles and superposition."""
