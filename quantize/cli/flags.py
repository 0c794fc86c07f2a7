"""The flags and their help texts, in groups. The API validates values and defines defaults."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import click

from quantize.color.spaces import MIXING_SPACES, SPACES
from quantize.formats.palettes.named import BUILT_IN_PALETTES
from quantize.formats.reading.input_formats import IMAGE_SUFFIXES
from quantize.formats.writing.formats import FORMATS
from quantize.kmeans.inits import INITS
from quantize.model.effort import EFFORTS
from quantize.model.methods import DITHER_METHODS
from quantize.model.options import DEFAULT_COLORS, FIT_MODES, RESAMPLE_METHODS, Options
from quantize.model.palette import DEFAULT_SORT, INDEX_SORT, SORTS

_DEFAULTS = Options()

_EXAMPLES = """\
quantize photo.jpg --colors 16          writes photo-quantized.png
quantize photo.jpg -c 64 --dither -o small.png
quantize assets/ -o dist/ --quality 80 --skip-if-larger
quantize clip.gif --max-size 500kB      best animation within the size
quantize photo.jpg --palette gameboy --dither
quantize logo.png --extract -c 5        prints the main colors"""


def _make_option(names: str, metavar: str, help: str, **attributes: Any) -> click.Option:
    return click.Option(names.split(), metavar=metavar, help=help, **attributes)


def _make_flag(names: str, help: str, **attributes: Any) -> click.Option:
    return click.Option(names.split(), is_flag=True, default=None, help=help, **attributes)


def _format_choices(choices: Iterable[str], default: str | None = None) -> str:
    return ", ".join(f"{choice} (default)" if choice == default else choice for choice in choices)


OPTION_GROUPS = {
    "Main": [
        _make_option(
            "-c --colors",
            "N",
            f"Palette size, 1 to 256. Default {DEFAULT_COLORS}; "
            "for video, --quality or --max-size, 256.",
            type=int,
        ),
        _make_option(
            "-o --output",
            "PATH",
            "File, directory, or - for stdout. Default: NAME-quantized, next to the input.",
        ),
        _make_flag(
            "--dither/--no-dither",
            "Mix colors to hide banding. Default: off, unless --quality or --max-size enables it.",
        ),
        _make_option(
            "--quality",
            "Q",
            "The smallest file that scores Q (SSIMULACRA2): 70 is good, 90 looks identical.",
            type=float,
        ),
        _make_option("--max-size", "SIZE", "The best-looking file within SIZE, such as 60kB."),
    ],
    "Palette": [
        _make_option(
            "--palette",
            "PALETTE",
            'Use these colors: a palette file, an image, "#000,#fff,red", or '
            f"{_format_choices(BUILT_IN_PALETTES)}. With -c, the best N of them.",
        ),
        _make_option(
            "--keep",
            "COLOR",
            "Lock a color and fit the remaining entries. Repeatable.",
            multiple=True,
        ),
        _make_option(
            "--weights", "IMAGE", "Favor the colors where this image is bright, or opaque."
        ),
        _make_flag("--shared-palette", "Use one palette, with the same indices, for all inputs."),
        _make_option(
            "--transparent-index",
            "N",
            "Make entry N of --palette transparent. With no --palette, 0 reserves index 0.",
            type=int,
        ),
        _make_option(
            "--bits", "RGB", "Bits per channel of the palette colors, such as 565 or 444."
        ),
        _make_option(
            "--recolor", "PALETTE", "Write these colors instead of those of --palette, by index."
        ),
    ],
    "Tiles and regions": [
        _make_option(
            "--subpalettes",
            "N",
            "Fit N palettes of --colors entries; each tile uses one.",
            type=int,
        ),
        _make_option(
            "--tile",
            "WxH",
            "Size of the tiles of --subpalettes. Default {}x{}.".format(*_DEFAULTS.tile),
        ),
        _make_option(
            "--min-region", "N", "Merge areas of one color that are under N pixels.", type=int
        ),
        _make_option("--scale", "N", "Repeat each finished pixel N times each way.", type=int),
    ],
    "Extraction": [
        _make_flag(
            "--extract",
            "Print the main colors: -c of them, or all that clearly differ. -o saves them as "
            ".gpl, .hex, .pal, .act, .ase, .json, .css or .png.",
        ),
        _make_option(
            "--ignore",
            "COLOR",
            "Exclude a background color and similar colors. Repeatable.",
            multiple=True,
        ),
        _make_flag("--vivid", "List distinct, saturated colors first, then neutrals."),
        _make_option(
            "--sort",
            "ORDER",
            f"{_format_choices(SORTS, DEFAULT_SORT)}; "
            f"or {INDEX_SORT}, for an indexed image's stored table.",
        ),
    ],
    "Dithering (each implies --dither)": [
        _make_option("--dither-method", "NAME", f"{_format_choices(DITHER_METHODS)}."),
        _make_option(
            "--dither-strength", "0..1", "Fraction of the full strength. Default 1.", type=float
        ),
        _make_option(
            "--dither-mix",
            "SPACE",
            f"Color space in which pixels are averaged: {_format_choices(MIXING_SPACES)}. "
            "Gray 128 dithers to 50% white in encoded, and 22% in linear.",
        ),
    ],
    "Input": [
        _make_option(
            "--resize",
            "WxH|auto",
            "Downscale to fit first. With auto, as for video, --max-size sets the dimensions.",
        ),
        _make_option(
            "--fit",
            "MODE",
            f"{_format_choices(FIT_MODES, _DEFAULTS.fit)}. The last two make --resize exact.",
        ),
        _make_option(
            "--resample",
            "FILTER",
            f"{_format_choices(RESAMPLE_METHODS, _DEFAULTS.resample)}, which adds no color.",
        ),
        _make_option(
            "--rotate", "DEGREES", "Rotate clockwise by 90, 180 or 270, after resizing.", type=int
        ),
        _make_option("--background", "COLOR", "Flatten transparency over this color."),
        _make_option(
            "--alpha-threshold", "1..255", "Binary alpha: opaque at or above this value.", type=int
        ),
        _make_option(
            "--trim", "START:END", "Keep this time range, in seconds. Either bound may be omitted."
        ),
        _make_option("--frame", "N", "Read only frame or page N, counted from 0.", type=int),
        _make_option(
            "--fps",
            "N",
            "Maximum frame rate. With several stills and one -o file, animates them.",
            type=float,
        ),
        _make_option(
            "--loop", "N", "Number of plays; 0 is forever. Default: the input's.", type=int
        ),
        _make_option(
            "--max-pixels",
            "N",
            f"Reject larger inputs. Default {_DEFAULTS.max_pixels:,}.",
            type=int,
        ),
    ],
    "Files": [
        _make_option(
            "--format",
            "NAME",
            f"{_format_choices(FORMATS)}. Default: from -o; else png, or an animation's format.",
        ),
        _make_flag("-f --force", "Overwrite existing outputs, but never an input."),
        _make_flag("--skip-existing", "Skip inputs whose output exists, to resume a run."),
        _make_flag(
            "--in-place",
            "Replace each input, in the same format. "
            "Lossless without -c, --palette, --quality or --max-size.",
        ),
        _make_flag(
            "--skip-if-larger",
            "Keep the original if the result is no smaller, or --quality is unreachable.",
        ),
        _make_flag("--skip-unsupported", "Skip a file that cannot be converted; do not fail."),
        _make_flag(
            "--check", "Write nothing; list what would change, and exit 1 if anything would."
        ),
        _make_option(
            "--exclude",
            "PATTERN",
            "Skip matching files and directories. Repeatable.",
            multiple=True,
        ),
        _make_option("-j --jobs", "N", "Cores to use. Default: all.", type=click.IntRange(1)),
    ],
    "Search": [
        _make_option(
            "--effort",
            "LEVEL",
            f"Time spent on search and compression: {_format_choices(EFFORTS, _DEFAULTS.effort)}.",
        ),
        _make_option(
            "--space",
            "NAME",
            f"Color space for distances: {_format_choices(SPACES, _DEFAULTS.space)}.",
        ),
        _make_option(
            "--sample",
            "N|all",
            "Pixels sampled for k-means. Default: a sample of a large image.",
        ),
        _make_option("--init", "METHOD", f"{_format_choices(INITS, _DEFAULTS.init)}."),
        _make_option(
            "--restarts", "N", "Keep the best of N fits. Default: from --effort.", type=int
        ),
        _make_option(
            "--seed",
            "N",
            f"Seed for the random initialization. Default {_DEFAULTS.seed}.",
            type=int,
        ),
    ],
    "Reports": [
        _make_option(
            "--preview", "SHEET.png", "Also draw before, after, the palette and the clusters."
        ),
        _make_option(
            "--compare",
            "4,16,64",
            "Only draw a sheet of several palette sizes, to -o or NAME-compare.png.",
        ),
        _make_option("--report", "PAGE.html", "Also write an HTML report of the run."),
        _make_flag("--json", "Print one JSON object per file."),
        _make_flag("-q --quiet", "Print only errors."),
    ],
}


def _is_dash_prefixed_image(argument: str) -> bool:
    has_image_suffix = os.path.splitext(argument)[1].lower() in IMAGE_SUFFIXES
    return argument.startswith("-") and has_image_suffix and os.path.lexists(argument)


class GroupedCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Treat an existing file such as -1.png, from a glob or a pre-commit hook, as a path."""
        return super().parse_args(
            ctx, [f"./{arg}" if _is_dash_prefixed_image(arg) else arg for arg in args]
        )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            formatter.write("".join(f"  {line}\n" for line in _EXAMPLES.splitlines()))
        grouped_options = [option for options in OPTION_GROUPS.values() for option in options]
        other_options = [
            param
            for param in self.get_params(ctx)
            if param not in grouped_options and isinstance(param, click.Option)
        ]
        for title, options in {**OPTION_GROUPS, "Other": other_options}.items():
            records = [record for option in options if (record := option.get_help_record(ctx))]
            with formatter.section(title):
                formatter.write_dl(records, col_max=26)
