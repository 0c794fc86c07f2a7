"""Scatter plots of an image's pixels and its palette entries in the perceptual color space."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw

from quantize.arrays import Floats
from quantize.color.pixels import TRANSPARENT, Pixels, get_channels
from quantize.color.spaces import SPACES
from quantize.randomness import RandomGenerator

_SAMPLE_COUNT = 6000
# Pillow does not antialias circles, so plots are drawn larger by this factor and downsampled.
_SUPERSAMPLING = 3
_BACKGROUND_COLOR = "#e4e7eb"
_AXIS_COLOR = "#b6bcc5"


def draw_scatter_plots(
    pixels: Pixels, palette: Pixels, side: int
) -> tuple[Image.Image, Image.Image]:
    """Return two square plots of the (h, w) `pixels` and the (n,) `palette`, `side` pixels wide.

    The first shows the chroma plane, and the second lightness against the principal chroma axis.
    """
    samples = pixels.reshape(-1)[RandomGenerator().draw_integers(pixels.size, _SAMPLE_COUNT)]
    entries = palette[palette != TRANSPARENT]
    colors = np.concatenate([samples[samples != TRANSPARENT], entries])
    points = SPACES["perceptual"].to_points(colors)
    chroma_points = points[1:]
    second_moments = np.einsum("an,bn->ab", chroma_points, chroma_points)
    principal_axis = np.linalg.eigh(second_moments)[1][:, -1]
    lightness_points = np.stack([principal_axis @ chroma_points, points[0]])
    return (
        _draw_plot(chroma_points, colors, len(entries), side),
        _draw_plot(lightness_points, colors, len(entries), side),
    )


def _draw_plot(points: Floats, colors: Pixels, entry_count: int, side: int) -> Image.Image:
    """Plot (2, n) `points` in their (n,) `colors`. The last `entry_count` are palette entries.

    The axes cross at mid-gray.
    """
    canvas_side = side * _SUPERSAMPLING
    lower_bounds = points.min(axis=1, initial=-20)
    upper_bounds = points.max(axis=1, initial=20)
    scale = 0.88 * canvas_side / (upper_bounds - lower_bounds).max() * np.array([1, -1])
    origin = canvas_side / 2 - scale * (lower_bounds + upper_bounds) / 2
    plot = Image.new("RGB", (canvas_side, canvas_side), _BACKGROUND_COLOR)
    draw = ImageDraw.Draw(plot)
    draw.line((origin[0], 0, origin[0], canvas_side), _AXIS_COLOR, _SUPERSAMPLING)
    draw.line((0, origin[1], canvas_side, origin[1]), _AXIS_COLOR, _SUPERSAMPLING)
    positions = (points.T * scale + origin).tolist()
    fill_colors = [tuple(row) for row in get_channels(colors)[:, :3].tolist()]
    sample_count = len(positions) - entry_count
    entry_radius = _SUPERSAMPLING * (6 if entry_count <= 32 else 3.5)
    for index, (position, fill_color) in enumerate(zip(positions, fill_colors, strict=True)):
        if index < sample_count:
            draw.circle(position, 1.3 * _SUPERSAMPLING, fill_color)
        else:
            draw.circle(position, entry_radius + _SUPERSAMPLING, "black")
            draw.circle(position, entry_radius, fill_color, "white", round(entry_radius / 4))
    return plot.reduce(_SUPERSAMPLING)
