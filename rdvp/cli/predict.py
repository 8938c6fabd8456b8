"""`rdvp predict`."""

from absl import flags

from rdvp.cli import batch_flags, settings_flags
from rdvp.core import files

USAGE = """Usage: rdvp predict INPUT --out DIR

Predicts distances with error bars, secondary structure and ranked 3D models. INPUT is a
FASTA file of one or many sequences, an alignment, or a directory of such files.

Example:
  rdvp predict protein.fasta --out results
"""


def define_flags(values: flags.FlagValues) -> None:
    """Defines the command's flags in `values`."""
    batch_flags.define_output_flags(values)
    settings_flags.define_search_flags(values)
    help_text = "a structure, FILE:CHAIN, a directory, or server; repeatable"
    flags.DEFINE_multi_string("template", None, help_text, values)
    flags.DEFINE_string("region", None, "FIRST-LAST: model only these residues", values)
    settings_flags.define_folding_flags(values)
    settings_flags.define_model_flags(values)
    settings_flags.define_choice_flag(values, "head")
    batch_flags.define_alignment_flag(values)
    batch_flags.define_part_flag(values)
    help_text = "a structure to compare each first model with, in the table"
    flags.DEFINE_string("reference", None, help_text, values)


def run_command(path: str, values: flags.FlagValues) -> bool:
    """Returns whether every protein succeeded."""
    from rdvp.formats.queries import read_queries
    from rdvp.pipeline.batch_prediction import run_prediction_batch
    from rdvp.pipeline.runner import Pipeline

    options = batch_flags.build_options(values)
    pipeline = Pipeline(settings_flags.build_settings(values))
    region = pipeline.settings.residue_range
    queries = read_queries(files.expand_path(path), values.alignment, region=region)
    report = run_prediction_batch(pipeline, queries, options, values.reference)
    return batch_flags.log_failures(report)
