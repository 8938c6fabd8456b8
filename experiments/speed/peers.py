"""Runs the peers that flags name. Each function returns a table cell, empty without its flag."""

import shlex
from pathlib import Path
from typing import Final

import numpy as np
from absl import flags

import rdvp
from experiments.speed import inputs, timing
from rdvp.core.cpus import count_available_cpus
from rdvp.core.distances import Distances
from rdvp.features.esm_hub import DEFAULT_ESM
from rdvp.formats.restraints import read_restraints

_GDFOLD2 = flags.DEFINE_string("gdfold2", "", "The command that runs GDFold2.")
_CCMPRED = flags.DEFINE_string("ccmpred", "", "The CCMpred program.")
_TRANSFORMERS = flags.DEFINE_string("transformers", "", "A Python that has that package.")

_PREDICT_CONTACTS: Final = f"""
import sys, time, torch, transformers
name, chains = {DEFAULT_ESM!r}, sorted(open(sys.argv[1]).read().split()[1::2], key=len)
model = transformers.EsmModel.from_pretrained(name, attn_implementation="eager").eval()
tokenise, start = transformers.AutoTokenizer.from_pretrained(name), time.monotonic()
with torch.no_grad():
    for first in range(0, len(chains), 4):
        tokens = tokenise(chains[first : first + 4], padding=True, return_tensors="pt")
        model.predict_contacts(tokens["input_ids"], tokens["attention_mask"])
print(time.monotonic() - start)
"""


def run_transformers(directory: Path, fasta: str, includes_loading: bool) -> str:
    """Times ESM-2's contact prediction in float32, on the sequences of `fasta`."""
    if not _TRANSFORMERS.value:
        return ""
    command = [_TRANSFORMERS.value, "-c", _PREDICT_CONTACTS, fasta]
    measurement = timing.time_process(command, directory)
    seconds = measurement.seconds if includes_loading else float(measurement.stdout)
    return f"transformers: {seconds:.1f} s"


def run_gdfold2(directory: Path, stem: str, restraints_file: str) -> str:
    """Times GDFold2 on rdvp's restraints, and scores its model and the one under `out`."""
    if not _GDFOLD2.value:
        return ""
    distances = read_restraints(directory / restraints_file)
    assert isinstance(distances, Distances)
    np.savez(directory / "peer.npz", allow_pickle=False, **inputs.to_gdfold2_arrays(distances))
    command = f"{_GDFOLD2.value} {stem}.fasta peer.npz . -m Rosetta -d cpu"
    seconds = timing.time_process(shlex.split(command), directory).seconds
    peer_tm, rdvp_tm = (
        rdvp.score(directory / model_file, directory / f"{stem}.pdb")["tm"]
        for model_file in (f"{stem}_1.pdb", f"out/{stem}/model_1.pdb")
    )
    return f"GDFold2: {seconds:.1f} s; TM {peer_tm:.2f} against our {rdvp_tm:.2f}"


def run_ccmpred(directory: Path, alignment_stem: str, protein_stem: str) -> str:
    """Times CCMpred, and scores its couplings and those under `out`."""
    if not _CCMPRED.value:
        return ""
    thread_count = str(count_available_cpus())
    command = [_CCMPRED.value, "-t", thread_count, f"{alignment_stem}.aln", "peer.mat"]
    seconds = timing.time_process(command, directory).seconds

    def compute_precision(matrix_file: str) -> float:
        native, fasta = (directory / f"{protein_stem}.{suffix}" for suffix in ("pdb", "fasta"))
        scores = rdvp.score(directory / matrix_file, native, sequence=fasta)
        return scores["contacts"]["long"]["L"]["precision"]

    peer_precision, rdvp_precision = map(compute_precision, ("peer.mat", "out/couplings.mat"))
    return (
        f"CCMpred: {seconds:.1f} s; precision {peer_precision:.2f} against our {rdvp_precision:.2f}"
    )
