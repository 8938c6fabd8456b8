"""`rdvp fold`."""

from absl import flags

from rdvp.cli import batch_flags, settings_flags
from rdvp.core import files

USAGE = """Usage: rdvp fold RESTRAINTS --out DIR [--sequence FASTA]

Builds ranked 3D models from rdvp's distances.npz, a trRosetta .npz or a CASP RR file.

Example:
  rdvp fold trrosetta.npz --sequence protein.fasta --out results
"""


def define_flags(values: flags.FlagValues) -> None:
    """Defines the command's flags in `values`."""
    batch_flags.define_output_flags(values)
    flags.DEFINE_string("sequence", None, "a FASTA file, for restraints that hold none", values)
    settings_flags.define_folding_flags(values)


def run_command(path: str, values: flags.FlagValues) -> bool:
    """Returns whether every stage succeeded."""
    from rdvp.pipeline.folding_runner import run_folding
    from rdvp.pipeline.python_inputs import read_sequence

    options, settings = batch_flags.build_options(values), settings_flags.build_settings(values)
    sequence = None if values.sequence is None else read_sequence(values.sequence)
    report = run_folding(files.expand_path(path), sequence, settings, options)
    return batch_flags.log_failures(report)
