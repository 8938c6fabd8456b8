"""The publications to cite for a result, as BibTeX."""

from collections.abc import Iterable
from typing import Final

from rdvp.report.html_document import read_resource

_KEYS_BY_METHOD: Final = {
    "distances": ("li2021distances",),
    "secondary": ("madera2010kmer",),
    "esm": ("lin2023esm2",),
    "openmm": ("eastman2024openmm", "maier2015ff14sb"),
    "pyrosetta": ("chaudhury2010pyrosetta",),
    "jackhmmer": ("eddy2011hmmer", "larralde2023pyhmmer"),
    "hhblits": ("steinegger2019hhsuite",),
    "mmseqs2": ("steinegger2017mmseqs2",),
    "colabfold": ("mirdita2022colabfold", "steinegger2017mmseqs2"),
    "viewer": ("rego2015viewer",),
}


def format_citations(methods: Iterable[str]) -> str:
    """Returns the entries of `assets/references.bib` for `methods`, each once."""
    prefixes = tuple(f"@article{{{key}," for method in methods for key in _KEYS_BY_METHOD[method])
    entries = read_resource("assets/references.bib").strip().split("\n\n")
    selected_entries = [entry for entry in entries if entry.startswith(prefixes)]
    header = "% The methods behind this result. Also name rdvp and its version (see summary.json)."
    return "\n\n".join([header, *selected_entries]) + "\n"
