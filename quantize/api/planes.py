"""Reading `weights` and `mask`: one number for each pixel of an image."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from quantize.color.pixels import get_channels
from quantize.errors import InputError, Message, OptionError, format_option
from quantize.formats.reading.sources import StrPath, read_raster

Plane: TypeAlias = NDArray[Any] | Sequence[Any] | Image.Image | StrPath


def parse_plane(name: str, plane: Any) -> NDArray[Any]:
    """Return an (h, w) array. For an image, that is its alpha if it has any, or else its luma."""
    if isinstance(plane, str | os.PathLike):
        try:
            pixels = next(read_raster(plane).iter_frames()).pixels
        except InputError as error:
            raise OptionError(Message("{}: {}", format_option(name), error)) from None
        plane = Image.fromarray(get_channels(pixels))
    if isinstance(plane, Image.Image):
        luma, alpha = np.asarray(plane.convert("LA")).transpose(2, 0, 1)
        plane = alpha if alpha.min() < 255 else luma
    return np.asarray(plane)
