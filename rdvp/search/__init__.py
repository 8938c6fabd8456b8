"""Finds homologues in sequence databases."""
