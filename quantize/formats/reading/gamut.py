"""Detecting colors of a file that the conversion to 8-bit sRGB would lose."""

from __future__ import annotations

import io
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageCms, ImageSequence

from quantize.color.encodings import RgbEncoding
from quantize.color.pixels import OPAQUE, Pixels, clear_hidden_colors, get_channels, pack_pixels
from quantize.color.spaces import SPACES
from quantize.engine.distinct import group_values
from quantize.engine.metrics.ssimulacra2 import VISUALLY_LOSSLESS_SCORE, compute_ssimulacra2
from quantize.formats.reading.color import get_color_encoding, get_tag_encoding
from quantize.formats.reading.decode import translate_decoder_errors
from quantize.formats.reading.input_formats import open_image

# Perceptual distance that two roundings to 8 bits can add to a color inside the gamut.
_ROUNDING_DISTANCE = 3


def find_color_loss(file: bytes) -> str | None:
    """Return a description of what converting `file` to 8-bit sRGB would lose, or None."""
    image = open_image(io.BytesIO(file))
    if image.mode in ("CMYK", "LAB"):
        return f"{image.mode} samples"
    if image.format == "WEBP" and getattr(image, "n_frames", 1) > 1:
        return "a profile that not all viewers apply to an animation"
    color_encoding = get_color_encoding(image.info, image.mode)
    encoding = color_encoding.encoding or get_tag_encoding(color_encoding.tags)
    if encoding.is_hdr:
        return "HDR"
    transform = color_encoding.transform
    if encoding.is_srgb and not (transform and transform.input_mode == "RGB"):
        return None
    profile = image.info["icc_profile"] if transform else None
    for frame in _iter_rgba_frames(image):
        pixels = pack_pixels(np.asarray(frame))
        if _score_clipping(pixels, encoding, profile) < VISUALLY_LOSSLESS_SCORE:
            return "colors outside the sRGB gamut"
    return None


def _iter_rgba_frames(image: Image.Image) -> Iterator[Image.Image]:
    """Yield every frame of an animation, or only the first page of a TIFF."""
    with translate_decoder_errors():
        for frame in [image] if image.format == "TIFF" else ImageSequence.Iterator(image):
            yield frame.convert("RGBA")


def _score_clipping(pixels: Pixels, encoding: RgbEncoding, profile: bytes | None) -> float:
    """Return the SSIMULACRA2 score of the (h, w) stored `pixels` after a round trip via sRGB."""
    colors, color_indices = group_values(pixels.reshape(-1))
    clipped = _clip_by_profile(colors, profile) if profile else encoding.clip_to_srgb(colors)
    clipped = clear_hidden_colors(clipped ^ OPAQUE | colors & OPAQUE)  # Restore the alpha.
    space = SPACES["perceptual"]
    distances = np.linalg.norm(space.to_points(clipped) - space.to_points(colors), axis=0)
    is_clipped = distances > _ROUNDING_DISTANCE
    if not is_clipped.any():
        return 100
    clipped_pixels = np.where(is_clipped, clipped, colors)[color_indices]
    return compute_ssimulacra2(pixels, clipped_pixels.reshape(pixels.shape))


def _clip_by_profile(colors: Pixels, profile: bytes) -> Pixels:
    """Convert the (n,) `colors` from the ICC `profile` to sRGB and back, and make them opaque.

    The result stays in sRGB if `profile` cannot be inverted.
    """
    row = Image.fromarray(get_channels(colors)[None, :, :3])
    with translate_decoder_errors():
        source_profile = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        srgb_profile = ImageCms.createProfile("sRGB")
        ImageCms.profileToProfile(row, source_profile, srgb_profile, inPlace=True)
        output_support = ImageCms.isIntentSupported(
            source_profile, ImageCms.Intent.PERCEPTUAL, ImageCms.Direction.OUTPUT
        )
        if output_support > 0:
            ImageCms.profileToProfile(row, srgb_profile, source_profile, inPlace=True)
    return pack_pixels(np.asarray(row)[0])
