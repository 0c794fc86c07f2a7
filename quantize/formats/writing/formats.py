"""The output formats and their capabilities."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from quantize.color.pixels import TRANSPARENT, Pixels, count_alpha_levels, has_alpha
from quantize.errors import Message, OptionError, OutputError
from quantize.formats.writing.bmp import write_bmp, write_bmp24
from quantize.formats.writing.gif import build_gif_timeline, write_gif
from quantize.formats.writing.pillow import write_tiff
from quantize.formats.writing.png import write_png
from quantize.formats.writing.raw import write_bin, write_header
from quantize.formats.writing.webp import write_webp
from quantize.model.methods import RateModel
from quantize.model.raster import IndexedImage, Raster


def _keep_all_frames(durations: list[float]) -> dict[int, float]:
    return dict(enumerate(durations))


class OutputFormat(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    write: Callable[[IndexedImage, int], bytes]
    """Encodes an image at a compression level from 0 to 3."""
    alpha_level_count: int
    rate_model: RateModel | None
    """None if the format is uncompressed, so that every index costs the same."""
    supports_animation: bool = False
    supports_color_tags: bool = False
    stores_indices: bool = True
    is_raw: bool = False
    """Whether it holds a display's codes, which must not depend on the image."""
    build_timeline: Callable[[list[float]], dict[int, float]] = _keep_all_frames
    """Given the frame durations, returns those of the frames that are written, by index."""
    has_compression_levels: bool = True
    is_memory_intensive: bool = False
    """Whether the encoder needs several times the memory of the other stages."""
    max_side: int = 2**31 - 1
    """The maximum width and height, in pixels."""


PNG = OutputFormat(
    "png",
    (".png", ".apng"),
    write_png,
    alpha_level_count=256,
    rate_model=RateModel.PAETH,
    supports_animation=True,
    supports_color_tags=True,
)
GIF = OutputFormat(
    "gif",
    (".gif",),
    write_gif,
    alpha_level_count=2,
    rate_model=RateModel.LZW,
    supports_animation=True,
    build_timeline=build_gif_timeline,
    has_compression_levels=False,
    max_side=65535,
)
WEBP = OutputFormat(
    "webp",
    (".webp",),
    write_webp,
    alpha_level_count=256,
    rate_model=RateModel.RUNS,
    supports_animation=True,
    stores_indices=False,
    is_memory_intensive=True,
    max_side=16383,
)
BMP = OutputFormat("bmp", (".bmp",), write_bmp, alpha_level_count=1, rate_model=None)
TIFF = OutputFormat(
    "tiff", (".tiff", ".tif"), write_tiff, alpha_level_count=256, rate_model=RateModel.RUNS
)
BMP24 = OutputFormat(
    "bmp24", (".bmp",), write_bmp24, alpha_level_count=1, rate_model=None, stores_indices=False
)
BIN = OutputFormat("bin", (".bin",), write_bin, alpha_level_count=2, rate_model=None, is_raw=True)
C_HEADER = OutputFormat(
    "h", (".h",), write_header, alpha_level_count=2, rate_model=None, is_raw=True
)
FORMATS = {
    output_format.name: output_format
    for output_format in (PNG, GIF, WEBP, BMP, TIFF, BMP24, BIN, C_HEADER)
}


def parse_format_name(name: str) -> str:
    """Return the FORMATS key for `name`, a case-insensitive format name or suffix."""
    suffix = "." + name.lower().lstrip(".")
    for key, output_format in FORMATS.items():
        if suffix in (f".{key}", *output_format.suffixes):
            return key
    reason = f"cannot write {name!r} files"
    if suffix in (".jpg", ".jpeg", ".jpe", ".jfif"):
        reason = "JPEG cannot store a palette's exact colors"
    raise OptionError(f"{reason}; use {', '.join(FORMATS)}")


def get_path_format(path: Path, requested_format: str | None) -> str | None:
    """Return the format name for `path`. Its suffix, if any, must agree with `requested_format`."""
    if not path.suffix:
        return requested_format
    suffix_format = parse_format_name(path.suffix)
    if requested_format and path.suffix.lower() not in FORMATS[requested_format].suffixes:
        raise OptionError(
            Message("`format` is {}, but {} ends in {}", requested_format, path, path.suffix)
        )
    return requested_format or suffix_format


def validate_sheet_path(path: str | os.PathLike[str]) -> Path:
    if Path(path).suffix.lower() != ".png":
        raise OptionError(f"{path}: a sheet is a PNG, so its name must end in .png")
    return Path(path)


def choose_output_format(
    requested_format: str | None, default_format: str | None, is_animated: bool
) -> OutputFormat:
    """Return `requested_format` if set, else `default_format` for an animation, else PNG."""
    return FORMATS[requested_format or (default_format if is_animated else None) or PNG.name]


def check_format_support(
    output_format: OutputFormat, raster: Raster, required_colors: Pixels, scale: int = 1
) -> None:
    """Raise OutputError if `output_format` cannot store `raster` or the (n,) `required_colors`.

    Called before quantizing, so that an unsupported job fails early.
    """
    reason = None
    if scale * max(raster.width, raster.height) > output_format.max_side:
        limit = f"at most {output_format.max_side:,} pixels per side"
        size = f"{scale * raster.width}x{scale * raster.height}"
        reason = Message("supports {}, not {}; use PNG or `resize`", limit, size)
    elif raster.frame_count > 1 and not output_format.supports_animation:
        reason = Message("does not support animation; use GIF, PNG or WebP, or select one `frame`")
    elif output_format.alpha_level_count == 1 and (
        has_alpha(required_colors) or has_alpha(next(raster.iter_frames()).pixels)
    ):
        reason = Message("cannot hold transparency; use PNG, or flatten with `background`")
    elif count_alpha_levels(required_colors) > output_format.alpha_level_count:
        reason = Message("cannot hold the palette's translucent colors; use PNG")
    if reason:
        raise OutputError(Message("{} {}", output_format.name.upper(), reason))


def check_transparent_entries(output_format: OutputFormat, subpalettes: Pixels) -> None:
    """Raise OutputError if each sub-palette has a transparent entry, and the format only one."""
    if output_format == GIF and (subpalettes == TRANSPARENT).sum() > 1:
        raise OutputError(
            Message(
                "GIF has one transparent index, and each of `subpalettes` needs its own; use PNG"
            )
        )
