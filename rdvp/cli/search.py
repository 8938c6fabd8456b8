"""`rdvp search`."""

from absl import flags

from rdvp.cli import batch_flags, settings_flags
from rdvp.core import files

USAGE = """Usage: rdvp search FASTA (--server URL | --database DB) --out DIR

Writes DIR/NAME.a3m for each sequence. DB is a FASTA file, which jackhmmer searches, or
an MMseqs2 or HH-suite database, which needs mmseqs or hhblits. While ln(Meff) is under 6,
the search goes on to the next E-value, and then to the next --database.

Example:
  rdvp search protein.fasta --database uniref90.fasta --database metaclust.fasta --out msas
"""


def define_flags(values: flags.FlagValues) -> None:
    """Defines the command's flags in `values`."""
    batch_flags.define_output_flags(values, "an a3m file")
    settings_flags.define_search_flags(values)
    help_text = "for --database; repeat it for several [1e-5, then 1e-3]"
    flags.DEFINE_multi_float("evalue", None, help_text, flag_values=values)
    batch_flags.define_part_flag(values)


def run_command(path: str, values: flags.FlagValues) -> bool:
    """Returns whether every search succeeded."""
    from rdvp.formats.queries import read_queries
    from rdvp.pipeline.batch_search import run_search_batch
    from rdvp.search.protocol import EVALUES, Search

    if values.database is None and values.server is None:
        raise flags.Error("give --database or --server")
    if values.database is None and values.evalue:
        raise flags.Error("--evalue is for --database; a server uses its own thresholds")
    options = batch_flags.build_options(values)
    search = Search(values.database or (), values.evalue or EVALUES, values.server)
    queries = read_queries(files.expand_path(path))
    return batch_flags.log_failures(run_search_batch(search, queries, options))
