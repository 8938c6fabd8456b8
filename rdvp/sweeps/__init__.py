"""Hyperparameter sweeps: trials, their scheduling and their ranking."""
