"""Size limits of the inputs that rdvp accepts."""

from typing import Final

from rdvp.core.errors import InputError

MIN_RESIDUES: Final = 5
MAX_RESIDUES: Final = 2500
"""Maximum length of a modelled chain."""
WINDOW_LENGTH: Final = 1022
"""ESM-2's maximum training length. Longer chains are predicted in overlapping windows."""
ATTENTION_MAP_COUNT: Final = 64
"""Number of ESM-2 attention maps used: those with the largest weights in its contact head."""
MAX_ROWS: Final = 2_000_000
"""Maximum number of records in an alignment or a batch."""
MAX_PROFILE_RESIDUES: Final = 40_000
"""Maximum length of a secondary-structure profile, or of a chain of which a region is modelled."""
MAX_FILE_BYTES: Final = 2**30
"""Maximum size of a text file after decompression."""
MAX_SHORT_LINES: Final = 8_000_000
"""Maximum line count of a text file whose mean line length is below SHORT_LINE_LENGTH."""
SHORT_LINE_LENGTH: Final = 32


def check_length(length: int, max_length: int = MAX_RESIDUES) -> None:
    """Raises InputError unless `length` is between MIN_RESIDUES and `max_length`."""
    if not MIN_RESIDUES <= length <= max_length:
        advice = "; split it into domains" if length > max_length else ""
        if max_length < length <= MAX_PROFILE_RESIDUES:
            advice += " or use --region"
        raise InputError(
            f"the chain has {length:,} residues, and rdvp takes {MIN_RESIDUES} to "
            f"{max_length:,}{advice}"
        )
