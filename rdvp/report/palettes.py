"""The colours and scales that the page and the PNG plots share."""

from typing import Final, NamedTuple


class ColourBand(NamedTuple):
    """The colour of the values from `min_value` up to the preceding band's."""

    min_value: float
    label: str
    colour: str


CONFIDENCE_BANDS: Final = (
    ColourBand(90, "90 or more", "#0053d6"),
    ColourBand(70, "70 to 90", "#65bef0"),
    ColourBand(50, "50 to 70", "#facd1e"),
    ColourBand(0, "under 50", "#ff7d45"),
)
"""AlphaFold DB's bands of predicted lDDT."""

COLOUR_RAMPS: Final = {
    "blue": ("#ffffff", "#dbe9f6", "#89bedc", "#2b7bba", "#08306b"),
    "green": ("#ffffff", "#c7e9c0", "#74c476", "#238b45", "#00441b"),
    "red": ("#ffffff", "#fdd49e", "#fc8d59", "#c82d1e", "#6e0000"),
}
"""Evenly spaced stops, from the lowest intensity to the highest."""

MAX_ALIGNED_ERROR: Final = 30.0
"""The end of the aligned error's colour scale, in Å."""
