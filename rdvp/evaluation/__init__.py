"""Evaluation, calibration and comparison of checkpoints, with their tables and figures."""
