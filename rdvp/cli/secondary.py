"""`rdvp secondary`."""

from absl import flags

from rdvp.cli import batch_flags, settings_flags
from rdvp.core import files

USAGE = """Usage: rdvp secondary INPUT --out DIR

Predicts STR2, 8-state and 3-state secondary structure, and solvent accessibility.
INPUT is a FASTA file of one or many sequences, an alignment, another predictor's
profile (.ss2, or a table of probabilities), or a directory of such files.

Example:
  rdvp secondary proteins.fasta --out results
"""


def define_flags(values: flags.FlagValues) -> None:
    """Defines the command's flags in `values`."""
    batch_flags.define_output_flags(values)
    settings_flags.define_model_flags(values)
    batch_flags.define_alignment_flag(values)
    batch_flags.define_part_flag(values)
    flags.DEFINE_string("crf", None, "for profiles: a k-mer model from rdvp kmers", values)


def run_command(path: str, values: flags.FlagValues) -> bool:
    """Returns whether every protein succeeded."""
    from rdvp.formats.queries import read_queries
    from rdvp.pipeline.secondary import SecondaryPipeline, run_secondary_batch

    options = batch_flags.build_options(values)
    pipeline = SecondaryPipeline(settings_flags.build_settings(values), values.crf)
    queries = read_queries(files.expand_path(path), values.alignment, with_profiles=True)
    return batch_flags.log_failures(run_secondary_batch(pipeline, queries, options))
