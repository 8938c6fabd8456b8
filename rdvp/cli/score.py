"""`rdvp score`."""

import json

from absl import flags

from rdvp.cli import output_file
from rdvp.core import files

USAGE = """Usage: rdvp score PREDICTION --native FILE

Prints accuracy as JSON. PREDICTION is a result directory, contacts (.npz, CASP RR, PSICOV or
a CCMpred .mat), secondary structure (.tsv, .ss2, .horiz), or a model (PDB, mmCIF, TS).

Example:
  rdvp score results/ubiquitin --native 1ubq.pdb
"""


def define_flags(values: flags.FlagValues) -> None:
    """Defines the command's flags in `values`."""
    flags.DEFINE_string(
        "native", None, "the true structure, as PDB or mmCIF", values, required=True
    )
    flags.DEFINE_string("chain", None, "the native's chain [the best match]", values)
    flags.DEFINE_string(
        "sequence", None, "a FASTA file: the span to score, or the restraints' sequence", values
    )
    help_text = "for a result directory: write its page, with the native, to this file"
    flags.DEFINE_string("report", None, help_text, values)
    flags.DEFINE_bool("overwrite", False, "replace that file if it exists", values)


def run_command(path: str, values: flags.FlagValues) -> bool:
    """Prints the scores, and writes the page if it is requested."""
    from rdvp.pipeline import scoring

    report_path = None
    if values.report is not None:
        input_paths = path, values.native, values.sequence
        report_path = output_file.check_output_path(values, input_paths, "report")
    scores = scoring.score(path, values.native, values.chain, values.sequence)
    if report_path:
        page = scoring.render_scored_report(path, values.native, values.chain, scores)
        files.write_text(report_path, page, replace=values.overwrite)
    try:
        print(json.dumps(scores, indent=2), flush=True)
    except OSError as error:
        error.filename = "standard output"
        raise
    return True
