"""Secondary structure: labels, profile networks and the k-mer CRF of Madera et al. (2010)."""
