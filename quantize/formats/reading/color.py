"""Determining the color encoding of a source. No other module decides this.

The precedence is that of the PNG specification, third edition: CICP code points (cICP, nclx), then
an ICC profile, then the sRGB chunk, then gAMA and cHRM. The default is sRGB.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from quantize.color.encodings import SRGB, Chromaticities, RgbEncoding, make_power_transfer
from quantize.color.pixels import RGB_BITS, Pixels, clear_hidden_colors, get_channels
from quantize.engine.prepare import map_frames
from quantize.engine.stored_indices import transform_table
from quantize.model.raster import Raster, Tags

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

# Encoders write approximate gAMA and cHRM values for sRGB, so values this close count as sRGB.
_SRGB_GAMMA = 1 / 2.2
_GAMMA_RELATIVE_TOLERANCE = 0.05
_CHROMATICITY_TOLERANCE = 0.01  # CIE xy.


class ColorEncoding(NamedTuple):
    """How to convert a source to sRGB. At most one of `encoding`, `transform` and `tags` is set."""

    encoding: RgbEncoding | None = None
    transform: ImageCmsTransform | None = None
    tags: Tags = Tags()
    """gAMA and cHRM. `convert_to_srgb` applies them later, unless they are copied into a PNG."""
    notes: tuple[str, ...] = ()

    @property
    def changes_pixels(self) -> bool:
        return self.encoding is not None or self.transform is not None


def get_color_encoding(info: Mapping[Any, Any], mode: str = "RGB") -> ColorEncoding:
    """Return the encoding from Pillow's `info`, with (primaries, transfer) codes under "cicp"."""
    if "cicp" in info and (encoding := RgbEncoding.from_codes(*info["cicp"])):
        return ColorEncoding(None if encoding.is_srgb else encoding)
    if info.get("icc_profile") and mode != "LAB":
        from quantize.formats.reading.profiles import build_srgb_transform

        try:
            return ColorEncoding(transform=build_srgb_transform(info["icc_profile"], mode))
        except (ValueError, TypeError) as error:
            return ColorEncoding(notes=(f"the color profile was ignored: {error}",))
    if "srgb" in info or "gamma" not in info:  # Browsers ignore cHRM without gAMA.
        return ColorEncoding()
    return ColorEncoding(tags=Tags(gamma=info["gamma"], chromaticity=info.get("chromaticity")))


def get_tag_encoding(tags: Tags) -> RgbEncoding:
    """Return the encoding that gAMA and cHRM describe; sRGB if they are absent or close to it."""
    encoding = RgbEncoding()
    if tags.gamma and abs(tags.gamma / _SRGB_GAMMA - 1) > _GAMMA_RELATIVE_TOLERANCE:
        encoding = encoding._replace(transfer=make_power_transfer(1 / tags.gamma))
    if (
        tags.chromaticity
        and _is_valid_gamut(tags.chromaticity)
        and not np.allclose(tags.chromaticity, SRGB, atol=_CHROMATICITY_TOLERANCE)
    ):
        encoding = encoding._replace(primaries=tags.chromaticity)
    return encoding


def convert_to_srgb(raster: Raster) -> Raster:
    """Apply the gAMA and cHRM tags of `raster`. Return the same object if it has neither."""
    if not raster.tags.gamma and not raster.tags.chromaticity:
        return raster
    encoding = get_tag_encoding(raster.tags)
    raster = raster._replace(tags=raster.tags._replace(gamma=None, chromaticity=None))
    if encoding.is_srgb:
        return raster

    def convert_pixels(pixels: Pixels) -> Pixels:
        return clear_hidden_colors(encoding.to_srgb(get_channels(pixels)) & (pixels | RGB_BITS))

    convert_raster = partial(map_frames, transform=convert_pixels)
    table = raster.source.table
    if table is not None:
        table = transform_table(table, convert_raster)
    return convert_raster(raster).with_source(is_converted=True, table=table)


def _is_valid_gamut(chromaticities: Chromaticities) -> bool:
    """Return True if the white point's y is in range and the primaries are not collinear."""
    if len(chromaticities) != 8 or not 0 < chromaticities[1] < 1:
        return False
    primaries = np.reshape(chromaticities[2:], (3, 2))
    return bool(abs(np.linalg.det(np.c_[primaries, np.ones(3)])) > 1e-3)
