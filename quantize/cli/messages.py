"""Format outcomes as lines of text."""

from __future__ import annotations

from collections import Counter

import click

from quantize.api.palette import Palette
from quantize.batch.outcome import Outcome
from quantize.errors import format_with_flags
from quantize.formats.writing.formats import FORMATS
from quantize.model.palette import Swatch
from quantize.model.stats import Stats, format_score, format_size_change
from quantize.text import escape_unprintable, format_byte_size, format_count

_SWATCHES_PER_LINE = 32
GROWTH_ADVICE = (
    "For fewer bytes, try fewer --colors, a low --quality or --format webp; "
    "--skip-if-larger keeps the original."
)


def format_message(message: str) -> str:
    """Return `message` with options spelled as flags, and unprintable characters escaped."""
    return escape_unprintable(format_with_flags(message))


def format_details(
    outcome: Outcome, stats: Stats, use_color: bool, list_palette: bool
) -> list[str]:
    """Return the multi-line statistics of one image.

    `list_palette` adds each entry's pixel count and label, as a parts list for physical colors.
    """
    animation = f", {stats.frames} frames, {stats.fps:g} a second" if stats.fps is not None else ""
    quality_parts = [stats.fidelity]
    if stats.score is not None:
        quality_parts.append(f"SSIMULACRA2 {format_score(stats.score)}")
    if stats.dither:
        quality_parts.append(f"{stats.dither} dithering")
    lines = [
        f"{_format_paths(outcome)}  ({stats.width}x{stats.height}{animation})",
        f"  colors   {stats.input_colors:,} -> {stats.colors}",
        f"  size     {_format_outcome_sizes(outcome)}, {stats.raw_ratio:.1f}:1 against raw RGB",
        f"  quality  {', '.join(quality_parts)}",
        f"  time     {stats.seconds:.2f} s",
    ]
    swatches = outcome.palette.swatches if outcome.palette else []
    if list_palette:
        for swatch, pixel_count in zip(swatches, outcome.counts, strict=True):
            block = f"{_format_color_block(swatch)} " if use_color else ""
            lines.append(f"  {block}{pixel_count:>10,} px  {swatch.label}")
    elif use_color:
        for start in range(0, len(swatches), _SWATCHES_PER_LINE):
            blocks = "".join(map(_format_color_block, swatches[start : start + _SWATCHES_PER_LINE]))
            lines.append(f"  {'' if start else 'palette':9}{blocks}")
    return lines


def format_summary_line(outcome: Outcome) -> str:
    paths = _format_paths(outcome)
    stats = outcome.stats
    if stats is None:
        action = "kept the original" if outcome.status == "kept" else outcome.status
        return f"{paths}  {action}: {format_message(outcome.notes[-1])}"
    colors = format_count(stats.colors, "color")
    quality = stats.fidelity if stats.score is None else f"score {format_score(stats.score)}"
    return f"{paths}  {_format_outcome_sizes(outcome)}, {colors}, {quality}"


def format_palette_lines(palette: Palette, use_color: bool) -> list[str]:
    return [
        f"{_format_color_block(swatch)} {swatch.label}" if use_color else swatch.label
        for swatch in palette.swatches
    ]


def format_total(
    status_counts: Counter[str], input_bytes: int, output_bytes: int, seconds: float
) -> str:
    files = format_count(status_counts.total(), "file")
    statuses = ", ".join(f"{count:,} {status}" for status, count in status_counts.items())
    sizes = f"; {_format_sizes(input_bytes, output_bytes)}" if input_bytes else ""
    return f"Total: {files} ({statuses}){sizes}; {seconds:.2f} s"


def format_lossy_advice(file_count: int) -> str:
    pronoun = "it" if file_count == 1 else "them"
    return f"Kept {format_count(file_count, 'file')} to avoid loss; --quality 90 reduces {pronoun}."


def _format_paths(outcome: Outcome) -> str:
    if outcome.output in (None, outcome.input):
        return escape_unprintable(str(outcome.input))
    return escape_unprintable(f"{outcome.input} -> {outcome.output}")


def _format_outcome_sizes(outcome: Outcome) -> str:
    return _format_sizes(outcome.input_bytes or 1, outcome.output_bytes or 0)


def _format_sizes(input_bytes: int, output_bytes: int) -> str:
    sizes = f"{format_byte_size(input_bytes)} -> {format_byte_size(output_bytes)}"
    return f"{sizes}, {format_size_change(input_bytes, output_bytes)}"


def _format_color_block(swatch: Swatch) -> str:
    return click.style("  ", bg=swatch.rgba[:3]) if swatch.rgba[3] else "::"


def is_avoidably_larger(outcome: Outcome) -> bool:
    """Return True if the output is larger than the input, and other options could prevent that.

    They cannot if the input is a video or the output format is uncompressed.
    """
    stats = outcome.stats
    if stats is None or stats.from_video or FORMATS[stats.format].rate_model is None:
        return False
    return stats.output_bytes > (stats.input_bytes or 0)
