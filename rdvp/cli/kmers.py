"""`rdvp kmers`."""

import logging

from absl import flags

from rdvp.cli import output_file
from rdvp.core import files

USAGE = """Usage: rdvp kmers PROFILES --out FILE [--natives DIR]

Fits a k-mer model to your own predictor, for rdvp secondary --crf FILE. PROFILES is a
directory of its .ss2 files or tables, for proteins that it was not trained on. Each needs
a PDB or mmCIF file of the same name.

Example:
  rdvp kmers psipred_output --natives structures --out psipred.npz
"""

_log = logging.getLogger(__name__)


def define_flags(values: flags.FlagValues) -> None:
    """Defines the command's flags in `values`."""
    output_file.define_output_flags(values)
    flags.DEFINE_string("natives", None, "the directory of structures [PROFILES]", values)
    flags.DEFINE_string("method", "likelihood", "likelihood | log_odds (the paper's)", values)
    flags.DEFINE_integer("k", None, "the longest k-mer [by the method]", 1, flag_values=values)


def run_command(path: str, values: flags.FlagValues) -> bool:
    """Fits and writes the k-mer model."""
    from rdvp.formats import kmers
    from rdvp.pipeline.kmer_fitting import fit_kmers

    directories = [files.expand_path(name) for name in (path, values.natives) if name]
    entries = (entry for directory in directories for entry in directory.glob("*"))
    output_path = output_file.check_output_path(values, (e for e in entries if e.suffix != ".npz"))
    model = fit_kmers(path, values.natives, values.method, values.k or 0)
    with files.write_atomically(output_path, replace=values.overwrite) as temporary_path:
        kmers.write_model(temporary_path, model)
    _log.info("%s: saved", output_path)
    return True
