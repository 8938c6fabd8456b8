"""Launchers for training, evaluation and calibration."""

from rdvp.core.compilation import cache_compiled_programs

cache_compiled_programs()
