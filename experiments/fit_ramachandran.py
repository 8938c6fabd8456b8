"""Counts phi and psi in a data set's training chains, for folding and refinement."""

import numpy as np

from experiments import launch
from rdvp.data import datasets
from rdvp.geometry import ramachandran


def main() -> None:
    """Rewrites the counts that the package ships."""
    entries = datasets.list_entries(launch.DATASET.value)
    natives = (entry.load().native for entry in entries if entry.split == "train")
    np.save(ramachandran.COUNTS_PATH, ramachandran.count_torsions(natives))


if __name__ == "__main__":
    launch.run_launcher(main)
