"""Building transforms from ICC profiles to sRGB."""

from __future__ import annotations

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

_MODES_BY_COLOR_SPACE = {"RGB ": "RGB", "GRAY": "L", "CMYK": "CMYK"}
_GRAY_MODES = ("1", "L", "LA", "I", "F", "I;16", "I;16B", "I;16L")


@lru_cache(maxsize=8)
def build_srgb_transform(profile: bytes, image_mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform from `profile` to sRGB, or None if `profile` is equivalent to sRGB.

    Raise ValueError if `profile` is damaged or does not apply to `image_mode`.
    """
    try:
        source_profile = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        mode = _MODES_BY_COLOR_SPACE.get(source_profile.profile.xcolor_space)
        if (
            mode is None
            or (mode == "CMYK") != (image_mode == "CMYK")
            or (mode == "L" and image_mode not in _GRAY_MODES)
        ):
            raise ValueError(f"its color space does not match the image mode, {image_mode}")
        srgb_profile = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(source_profile, srgb_profile, mode, "RGB")
    except (ImageCms.PyCMSError, OSError) as error:
        raise ValueError("it is damaged") from error
    return None if mode != "CMYK" and _is_identity_transform(transform, mode) else transform


def _is_identity_transform(transform: ImageCms.ImageCmsTransform, mode: str) -> bool:
    """Test `transform` on sample colors, since sRGB profiles differ in name and rounding."""
    lattice = 51 * np.indices((6, 6, 6), np.uint8).reshape(3, -1).T
    grays = np.arange(256, dtype=np.uint8)[:, None].repeat(3, axis=1)
    test_image = Image.fromarray(np.concatenate([lattice, grays])[None]).convert(mode)
    expected = np.asarray(test_image.convert("RGB"), np.int16)
    errors = np.abs(np.asarray(transform.apply(test_image)) - expected)
    # If another channel is 255, rounding in the matrix raises a zero channel by a few levels.
    return bool(errors[expected > 0].max() <= 1 and errors.max() <= 4)
