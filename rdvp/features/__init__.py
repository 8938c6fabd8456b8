"""Inputs of the network: alignment statistics, couplings and ESM-2."""
