"""Validate keyword arguments into Options. The command's flags are these names with hyphens."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from quantize.api import values
from quantize.api.palette import as_palette
from quantize.api.planes import parse_plane
from quantize.color.pixels import (
    MAX_COLORS,
    OPAQUE,
    PIXEL,
    RGB_BITS,
    TRANSPARENT,
    clear_hidden_colors,
    get_channels,
    snap_to_grid,
)
from quantize.color.spaces import MIXING_SPACES, SPACES
from quantize.errors import InputError, Message, OptionError, build_conflict_error, format_option
from quantize.formats.writing.formats import parse_format_name
from quantize.kmeans.inits import INITS
from quantize.model.effort import EFFORTS
from quantize.model.methods import DITHER_METHODS
from quantize.model.options import FIT_MODES, RESAMPLE_METHODS, Options
from quantize.model.palette import Swatch
from quantize.model.raster import MAX_PLAY_COUNT


def validate_options(keywords: Mapping[str, Any]) -> Options:
    """Return the Options for `keywords`, or raise OptionError. A value of None means unset."""
    if unknown_names := keywords.keys() - _VALIDATORS.keys():
        raise OptionError(f"unknown option {min(unknown_names)!r}")
    validated = {
        name: _VALIDATORS[name](name, value)
        for name, value in keywords.items()
        if value is not None
    }
    if not len(validated.get("keep", ())):
        validated.pop("keep", None)
    for first, second in _CONFLICTING_OPTIONS:
        if first in validated and second in validated:
            raise build_conflict_error(first, second)
    if dither_options := [name for name in _DITHER_OPTIONS if name in validated]:
        if validated.get("dither") is False:
            raise build_conflict_error("no_dither", dither_options[0])
        validated["dither"] = validated.get("dither_strength") != 0
    _resolve_layout_options(validated)
    options = Options(**validated)
    if options.resize == "auto" and options.max_size is None:
        raise OptionError(Message("`resize` auto needs `max_size`, which chooses the dimensions"))
    has_both_sides = (
        isinstance(options.resize, tuple) and max(options.resize) < values.UNBOUNDED_SIDE_PIXELS
    )
    if options.fit != FIT_MODES[0] and not has_both_sides:
        raise OptionError(
            Message("`fit` {} needs `resize` with both sides, such as 800x480", options.fit)
        )
    _check_palette_options(options)
    return options


def _resolve_layout_options(validated: dict[str, Any]) -> None:
    """Check the options for tiles and regions, and set those that they imply."""
    if "tile" in validated and "subpalettes" not in validated:
        raise OptionError(Message("`tile` needs `subpalettes`"))
    if validated.get("min_region", 1) > 1:
        if validated.get("dither"):
            raise OptionError(Message("`min_region` removes the dots that dithering makes"))
        validated["dither"] = False
    if validated.get("transparent_index") == 0 and "palette" not in validated:
        # A reserved index is a locked transparent color, and any such color of `keep` moves there.
        keep = validated.get("keep", Options().keep)
        is_transparent = keep <= RGB_BITS
        key = keep[is_transparent] if is_transparent.any() else np.zeros(1, PIXEL)
        validated["keep"] = np.append(key, keep[~is_transparent])
        del validated["transparent_index"]


def list_option_files(keywords: Mapping[str, Any]) -> list[Path]:
    """Return the options that may be paths of files to read, which no output may overwrite."""
    sources = map(keywords.get, ("palette", "recolor", "weights"))
    return [Path(source) for source in sources if isinstance(source, str | os.PathLike)]


def _parse_palette(name: str, value: Any) -> list[Swatch]:
    try:
        palette = as_palette(value)
    except InputError as error:
        raise OptionError(Message("{}: {}", format_option(name), error)) from None
    if not palette:
        raise OptionError(Message("{} has no colors", format_option(name)))
    return palette.swatches


def _validate_rotation(name: str, value: Any) -> int:
    if value not in (0, 90, 180, 270):
        raise values.build_value_error(name, "90, 180 or 270", value)
    return int(value)


def _parse_background(name: str, value: Any) -> int:
    color = values.parse_colors(name, [value])[0]
    if color < OPAQUE:
        raise values.build_value_error(name, "an opaque color", value)
    return int(color)


def _check_palette_options(options: Options) -> None:
    keep = clear_hidden_colors(options.keep.copy())
    palette = options.palette
    recolor = options.recolor
    if (keep == TRANSPARENT).sum() > 1:
        raise OptionError(Message("`keep` takes one fully transparent color at most"))
    if len(keep) > min(options.max_color_count, MAX_COLORS):
        raise OptionError(
            Message(
                "`keep` locks {} colors, but `colors` allows {}", len(keep), options.max_color_count
            )
        )
    snapped_rgba = get_channels(snap_to_grid(keep, options.bits))
    for color, nearest in zip(keep.tolist(), snapped_rgba.tolist(), strict=True):
        if bytes(nearest) != color.to_bytes(4, "little"):
            suggestion = Swatch(tuple(nearest)).hex
            raise OptionError(
                Message(
                    "a `keep` color is not representable in `bits`; the nearest is {}", suggestion
                )
            )
    if options.transparent_index is not None and options.transparent_index >= len(palette or ()):
        raise OptionError(
            Message("`transparent_index` must be an index into `palette`, or 0 with no `palette`")
        )
    if options.transparent_index is not None and len(palette or ()) == 1:
        raise OptionError(Message("`transparent_index` leaves `palette` with no visible entry"))
    if (options.subpalettes or 1) * options.max_color_count > MAX_COLORS:
        template = "`subpalettes` {} times `colors` {} is over the limit of {} entries"
        raise OptionError(
            Message(template, options.subpalettes, options.max_color_count, MAX_COLORS)
        )
    if recolor is not None and palette is None:
        raise OptionError(
            Message("`recolor` needs `palette`: the measured colors that it replaces")
        )
    if recolor is not None and palette is not None and len(recolor) != len(palette):
        raise OptionError(
            Message("`recolor` has {} colors, but `palette` has {}", len(recolor), len(palette))
        )


_VALIDATORS: dict[str, Callable[[str, Any], Any]] = {
    "colors": partial(values.validate_integer, minimum=1, maximum=MAX_COLORS),
    "sample": values.parse_sample_size,
    "init": lambda name, value: values.validate_choice(
        name, "kmeans++" if value == "k-means++" else value, INITS
    ),
    "restarts": partial(values.validate_integer, minimum=1),
    "seed": partial(values.validate_integer, minimum=0),
    "space": partial(values.validate_choice, choices=SPACES),
    "effort": partial(values.validate_choice, choices=EFFORTS),
    "keep": values.parse_colors,
    "bits": values.parse_bit_depths,
    "weights": parse_plane,
    "subpalettes": partial(values.validate_integer, minimum=1, maximum=MAX_COLORS),
    "tile": values.parse_tile_size,
    "min_region": partial(values.validate_integer, minimum=1),
    "scale": partial(values.validate_integer, minimum=1),
    "resample": partial(values.validate_choice, choices=RESAMPLE_METHODS),
    "background": _parse_background,
    "alpha_threshold": partial(values.validate_integer, minimum=1, maximum=255),
    "resize": values.parse_dimensions,
    "trim": values.parse_time_range,
    "fit": partial(values.validate_choice, choices=FIT_MODES),
    "rotate": _validate_rotation,
    "transparent_index": partial(values.validate_integer, minimum=0),
    "frame": partial(values.validate_integer, minimum=0),
    "fps": partial(values.validate_number, minimum=0.01, maximum=1000),
    "loop": partial(values.validate_integer, minimum=0, maximum=MAX_PLAY_COUNT),
    "max_pixels": partial(values.validate_integer, minimum=1),
    "palette": _parse_palette,
    "recolor": _parse_palette,
    "dither": values.validate_boolean,
    "dither_method": partial(values.validate_choice, choices=DITHER_METHODS),
    "dither_strength": partial(values.validate_number, minimum=0, maximum=1),
    "dither_mix": partial(values.validate_choice, choices=MIXING_SPACES),
    "quality": partial(values.validate_number, minimum=0, maximum=100),
    "max_size": values.parse_byte_count,
    "format": lambda name, value: parse_format_name(str(value)),
}
_DITHER_OPTIONS = ("dither_method", "dither_strength", "dither_mix")
_CONFLICTING_OPTIONS = (
    ("palette", "keep"),
    ("palette", "bits"),
    *(("subpalettes", name) for name in ("palette", "min_region", "quality", "max_size")),
    ("background", "alpha_threshold"),
    ("frame", "fps"),
    ("frame", "trim"),
)
