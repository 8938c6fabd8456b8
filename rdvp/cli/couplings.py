"""`rdvp couplings`."""

import logging

from absl import flags

from rdvp.cli import output_file
from rdvp.core import files, limits
from rdvp.core.errors import InputError

USAGE = """Usage: rdvp couplings ALIGNMENT --out FILE

Writes pseudo-likelihood couplings with APC as CCMpred's L x L text matrix. If FILE
ends in .npz, it holds that score, the L x L x 21 x 21 tensor, mutual information,
the profile, the sequence weights and Meff.

Example:
  rdvp couplings family.a3m --out family.mat
"""

_log = logging.getLogger(__name__)


def define_flags(values: flags.FlagValues) -> None:
    """Defines the command's flags in `values`."""
    output_file.define_output_flags(values)


def run_command(path: str, values: flags.FlagValues) -> bool:
    """Fits and writes the couplings."""
    import numpy as np

    from rdvp.formats import queries

    alignment = queries.read_query(files.expand_path(path), aligned=True).alignment
    if not alignment.has_homologues:
        raise InputError(f"{path}: holds one sequence, and couplings need an alignment")
    is_archive = values.out.lower().endswith(".npz")
    if is_archive and len(alignment.sequence) > limits.WINDOW_LENGTH:
        raise InputError(
            f"{path}: the tensor of over {limits.WINDOW_LENGTH:,} columns is too large for .npz"
        )
    output_path = output_file.check_output_path(values, [path])

    from rdvp.features import coevolution, couplings

    with (
        files.write_atomically(output_path, replace=values.overwrite) as temporary_path,
        temporary_path.open("wb") as file,
    ):
        if is_archive:
            np.savez(file, allow_pickle=False, **coevolution.compute_statistics(alignment))
        else:
            np.savetxt(file, couplings.fit_couplings(alignment).score, "%.8e", "\t")
    _log.info("%s: saved", output_path)
    return True
