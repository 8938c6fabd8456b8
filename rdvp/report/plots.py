"""A result's PNG plots. Pillow draws them, as importing matplotlib would delay each prediction."""

import io
import itertools
from collections.abc import Sequence
from typing import Final

import numpy as np
from jaxtyping import Float, Int
from PIL import Image, ImageColor, ImageDraw, ImageFont

from rdvp.core.distances import Distances, PairRestraints
from rdvp.core.pair_geometry import CONTACT_DISTANCE, DISTANCE_CAP
from rdvp.report import palettes

# In pixels.
_LEFT_MARGIN: Final = 100
_TOP_MARGIN: Final = 56
_RIGHT_MARGIN: Final = 160
_BOTTOM_MARGIN: Final = 72
_TRACK_WIDTH: Final = 940
_TRACK_HEIGHT: Final = 300
_MAP_SIZE: Final = 640
_TICK_LENGTH: Final = 6
_FONT_SIZE: Final = 19

_MAX_TICKS: Final = 8
_MAX_PLOTTED_MODELS: Final = 5
_FOREGROUND: Final = "#1d2733"


def plot_confidence(
    confidences: Sequence[Float[np.ndarray, " residues"]], first_number: int
) -> bytes:
    """Plots the first model's predicted lDDT (0 to 100) as bars, and the next four as lines."""
    figure = _Figure("Confidence (predicted lDDT) of model 1", _TRACK_WIDTH, _TRACK_HEIGHT)
    bands = palettes.CONFIDENCE_BANDS
    colours = [
        next(band.colour for band in bands if value >= band.min_value) for value in confidences[0]
    ]
    figure.draw_bars(confidences[0] / 100, colours)
    legend = [(band.label, band.colour) for band in bands]
    for confidence in confidences[1:_MAX_PLOTTED_MODELS]:
        figure.draw_line(confidence / 100)
    if len(confidences) > 1:
        legend.append(("other models", _FOREGROUND))
    figure.draw_legend(legend)
    figure.draw_residue_axis(first_number, len(colours))
    figure.draw_y_ticks([(value / 100, value) for value in (0, 50, 70, 90, 100)])
    return figure.encode_png()


def plot_coverage(coverage: Int[np.ndarray, " residues"], first_number: int) -> bytes:
    """Plots the number of alignment rows that have a residue in each column."""
    figure = _Figure("Sequences of the alignment at each residue", _TRACK_WIDTH, _TRACK_HEIGHT)
    max_count = int(coverage.max())
    figure.draw_bars(coverage / max_count, len(coverage) * ["#6e8296"])
    figure.draw_residue_axis(first_number, len(coverage))
    figure.draw_y_ticks([(count / max_count, count) for count in _choose_ticks(0, max_count)])
    return figure.encode_png()


def plot_restraints(restraints: PairRestraints, first_number: int) -> bytes:
    """Plots the mean CB-CB distances, or a contact list's probabilities."""
    if isinstance(restraints, Distances):
        intensity = 1 - restraints.cb_mean / DISTANCE_CAP
        title = "Predicted CB-CB distance (angstroms)"
        scale_labels = [f"{DISTANCE_CAP:g} or more", f"{DISTANCE_CAP / 2:g}", "0"]
    else:
        intensity = restraints.contact
        title = f"Probability of a contact (under {CONTACT_DISTANCE:g} angstroms)"
        scale_labels = ["0", "0.5", "1"]
    return _plot_map(title, intensity, "blue", scale_labels, first_number)


def plot_aligned_error(errors: Float[np.ndarray, "residues residues"], first_number: int) -> bytes:
    """Plots the predicted aligned error in Å, with the superposed residue on the vertical axis."""
    max_error = palettes.MAX_ALIGNED_ERROR
    title = "Expected error (angstroms) at residue x, when aligned on residue y"
    scale_labels = [f"{max_error:g} or more", f"{max_error / 2:g}", "0"]
    return _plot_map(title, 1 - errors / max_error, "green", scale_labels, first_number)


def _plot_map(
    title: str,
    intensity: Float[np.ndarray, "residues residues"],
    ramp_name: str,
    scale_labels: Sequence[str],
    first_number: int,
) -> bytes:
    length = len(intensity)
    figure = _Figure(title, _MAP_SIZE, _MAP_SIZE)
    figure.draw_map(intensity, ramp_name)
    figure.draw_colour_bar(ramp_name, scale_labels)
    figure.draw_residue_axis(first_number, length)
    numbers = _choose_ticks(first_number, first_number + length - 1)
    figure.draw_y_ticks([(1 - (n - first_number + 0.5) / length, n) for n in numbers])
    return figure.encode_png()


def _choose_ticks(first: int, last: int) -> range:
    """Returns the multiples of 1, 2 or 5 times a power of ten from `first` to `last`."""
    steps = (factor * 10**power for power in itertools.count() for factor in (1, 2, 5))
    step = next(step for step in steps if (last - first) / step <= _MAX_TICKS)
    return range(first + -first % step, last + 1, step)


def _apply_ramp(intensity: Float[np.ndarray, "rows columns"], ramp_name: str) -> Image.Image:
    stops = np.array([ImageColor.getrgb(stop) for stop in palettes.COLOUR_RAMPS[ramp_name]])
    stop_levels = np.linspace(0, 255, len(stops))
    palette = np.stack([np.interp(range(256), stop_levels, channel) for channel in stops.T], -1)
    image = Image.fromarray(np.rint(255 * intensity.clip(0, 1)).astype(np.uint8))
    image.putpalette(palette.astype(np.uint8).tobytes())
    return image


class _Figure:
    """An image with one plot area, in which x and y run from 0 to 1 from the lower left."""

    def __init__(self, title: str, width: int, height: int) -> None:
        self._width = width
        self._height = height
        size = (_LEFT_MARGIN + width + _RIGHT_MARGIN, _TOP_MARGIN + height + _BOTTOM_MARGIN)
        self._image = Image.new("RGB", size, "white")
        self._draw = ImageDraw.Draw(self._image)
        self._font = ImageFont.load_default(_FONT_SIZE)
        self._draw_text(_LEFT_MARGIN, _TOP_MARGIN // 2, title, "lm")

    def draw_bars(self, heights: Float[np.ndarray, " bars"], colours: Sequence[str]) -> None:
        """Draws adjacent bars across the whole width."""
        for index, (height, colour) in enumerate(zip(heights, colours, strict=True)):
            upper_left = self._to_pixels(index / len(heights), height)
            lower_right = self._to_pixels((index + 1) / len(heights), 0)
            self._draw.rectangle((upper_left, lower_right), colour)

    def draw_line(self, heights: Float[np.ndarray, " points"]) -> None:
        """Draws a line through the centres of the bars that `draw_bars` would draw."""
        points = [self._to_pixels((i + 0.5) / len(heights), y) for i, y in enumerate(heights)]
        self._draw.line(points, _FOREGROUND)

    def draw_map(self, intensity: Float[np.ndarray, "rows rows"], ramp_name: str) -> None:
        """Fills the area. A pixel that covers several pairs shows their highest intensity."""
        starts = np.arange(self._width) * len(intensity) // self._width
        pixels = np.maximum.reduceat(np.maximum.reduceat(intensity, starts, 1), starts, 0)
        self._image.paste(_apply_ramp(pixels, ramp_name), self._to_pixels(0, 1))

    def draw_colour_bar(self, ramp_name: str, labels: Sequence[str]) -> None:
        """Draws the ramp in the right margin, with `labels` evenly spaced from the bottom."""
        left, top = self._to_pixels(1.03, 1)
        bar = np.linspace(1, 0, self._height)[:, None].repeat(_FONT_SIZE, 1)
        self._image.paste(_apply_ramp(bar, ramp_name), (left, top))
        right = left + _FONT_SIZE
        self._draw.rectangle((left, top, right, top + self._height), outline=_FOREGROUND)
        for y, label in zip(np.linspace(0, 1, len(labels)), labels, strict=True):
            self._draw_text(right + _TICK_LENGTH, self._to_pixels(0, y)[1], label, "lm")

    def draw_legend(self, entries: Sequence[tuple[str, str]]) -> None:
        """Draws each label and colour of `entries` in the right margin."""
        for index, (label, colour) in enumerate(entries):
            x, y = self._to_pixels(1.02, 0.95 - 0.1 * index)
            self._draw.circle((x, y), _TICK_LENGTH, colour)
            self._draw_text(x + 2 * _TICK_LENGTH, y, label, "lm")

    def draw_residue_axis(self, first_number: int, length: int) -> None:
        """Labels the horizontal axis with `length` residue numbers from `first_number`."""
        for number in _choose_ticks(first_number, first_number + length - 1):
            x, y = self._to_pixels((number - first_number + 0.5) / length, 0)
            self._draw.line((x, y, x, y + _TICK_LENGTH), _FOREGROUND)
            self._draw_text(x, y + 2 * _TICK_LENGTH, str(number), "mt")
        x, y = self._to_pixels(0.5, 0)
        self._draw_text(x, y + 2 * _FONT_SIZE, "Residue", "mt")

    def draw_y_ticks(self, ticks: Sequence[tuple[float, int]]) -> None:
        """Labels the vertical axis with each position and value of `ticks`."""
        for position, value in ticks:
            x, y = self._to_pixels(0, position)
            self._draw.line((x - _TICK_LENGTH, y, x, y), _FOREGROUND)
            self._draw_text(x - 2 * _TICK_LENGTH, y, str(value), "rm")

    def encode_png(self) -> bytes:
        """Draws the area's frame, and returns the image as a PNG file."""
        self._draw.rectangle((self._to_pixels(0, 1), self._to_pixels(1, 0)), outline=_FOREGROUND)
        buffer = io.BytesIO()
        self._image.save(buffer, "png", compress_level=1)
        return buffer.getvalue()

    def _to_pixels(self, x: float, y: float) -> tuple[int, int]:
        return round(_LEFT_MARGIN + x * self._width), round(_TOP_MARGIN + (1 - y) * self._height)

    def _draw_text(self, x: int, y: int, text: str, anchor: str) -> None:
        self._draw.text((x, y), text, _FOREGROUND, self._font, anchor)
