"""quantize(), extract_palette() and compare()."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, Literal, Unpack

import numpy as np
from PIL import Image

from quantize.api.extraction import PaletteExtractor
from quantize.api.keywords import FitKeywords, Keywords
from quantize.api.palette import Palette
from quantize.api.planes import Plane, parse_plane
from quantize.api.result import Quantized, quantize_raster
from quantize.api.validation import list_option_files, validate_options
from quantize.color.parsing import Color
from quantize.engine.histogram import Histogram, merge_histograms
from quantize.engine.metrics.measures import measure_colors_and_psnr
from quantize.errors import InputError, Message, OptionError, QuantizeWarning
from quantize.formats.reading.loading import ProgressCallback, load_image
from quantize.formats.reading.sequences import is_sequence, read_sequence
from quantize.formats.reading.sources import Source, convert_array_like, get_source_name
from quantize.model.settings import resolve_settings
from quantize.pipeline import RENUMBERED_NOTE

_MAX_COMPARED_SIZES = 12


def quantize(
    image: Source | Sequence[Source],
    colors: int | None = None,
    *,
    durations: float | Sequence[float] | None = None,
    progress: ProgressCallback | None = None,
    **options: Unpack[Keywords],
) -> Quantized:
    """Reduce an image or animation to a few colors.

    Args:
        image: A path, bytes, an open binary file, a Pillow image or an array. Frames are a
            (frames, h, w, channels) array, or a list of images.
        colors: The maximum palette size, 1 to 256. By default 16; for a video or a target, 256.
        weights: An (h, w) array, an image or a path, with each pixel's weight in the palette fit.
        durations: Milliseconds per frame of a list or array: one number, or one per frame.
            By default 100.
        progress: Called with (done, total) frame counts in each pass over an animation.
        quality: Find the smallest file with at least this SSIMULACRA2 score: 70 is good, 90 looks
            identical.
        max_size: Find the best-scoring file within this size: bytes, or a string such as "60kB".
        format: "png", "gif", "webp", "bmp", "tiff", "bmp24", "bin" or "h".
        palette: Colors to use: a Palette, a file, an image, a list, or a built-in name.
        recolor: Colors to write instead of those of `palette`, by index.
        transparent_index: The index of the transparent entry of `palette`; with no `palette`,
            0 reserves the first entry.
        subpalettes: The number of palettes of `colors` entries, of which each tile uses one.
        tile: The size of those tiles: (width, height) or "8x8", the default.
        min_region: The fewest pixels in a connected area of one entry.
        scale: How often each finished pixel is repeated along both axes.
        resample: The filter of `resize`: "lanczos", or "nearest", which adds no color.
        keep: Colors to lock; the remaining entries are fitted.
        bits: The bits per channel of the palette colors, such as 565.
        dither: Whether to mix colors to hide banding. Off, unless a target enables it.
        dither_method: "sierra-lite", "floyd-steinberg", "atkinson", "bayer" or "blue-noise".
        dither_strength: The fraction of the full strength, from 0 to 1.
        dither_mix: The color space in which dithered pixels are averaged: "encoded" or "linear".
        resize: (width, height) or "800x480" to downscale to; "auto" lets `max_size` choose.
        fit: "contain"; or "cover" or "pad", which make `resize` exact.
        rotate: Degrees clockwise, after resizing: 90, 180 or 270.
        background: A color to flatten transparency over.
        alpha_threshold: Make alpha binary: opaque at or above this value.
        frame: The index of the only frame or page to read, from 0.
        fps: The maximum frame rate.
        loop: The number of times that an animation plays; 0 is forever.
        trim: The time range to keep, in seconds: (start, end) or "1.5:4".
        max_pixels: Reject inputs with more pixels.
        effort: Time to spend: "fast", "normal" or "max".
        space: The color space for distances: "perceptual" or "rgb".
        sample: The number of pixels sampled for k-means, or "all".
        init: "kmeans++", "random" or "partition".
        restarts: The number of fits to run; the best is kept.
        seed: The seed for the random initialization.
    """
    start_time = time.perf_counter()
    settings = resolve_settings(validate_options({"colors": colors, **options}))
    image = convert_array_like(image)
    if durations is not None and not is_sequence(image):
        raise OptionError("`durations` needs `image` to be a list or an array of frames")
    source: Any = image
    if is_sequence(image):
        source = read_sequence(image, durations, settings.input.max_pixels)
    raster = load_image(source, settings.input, progress)
    _emit_warnings(raster.source.notes, source)
    images: Any = image if isinstance(image, list | tuple) else [image]
    input_names = map(get_source_name, [*images, *list_option_files(options)])
    result = quantize_raster(
        raster, settings, start_time, get_source_name(source), input_paths=filter(None, input_names)
    )
    pipeline_result = result._pipeline_result
    if RENUMBERED_NOTE in pipeline_result.notes:
        # Warn of renumbered indices only if no pixel changed: merging colors implies new indices.
        _, psnr = measure_colors_and_psnr(pipeline_result.original, pipeline_result.remapped)
        if psnr is None:
            _emit_warnings((RENUMBERED_NOTE,), source)
    return result


def extract_palette(
    images: Source | Iterable[Source],
    colors: int | None = None,
    *,
    vivid: bool = False,
    ignore: Color | Iterable[Color] | None = None,
    mask: Plane | Sequence[Plane | None] | None = None,
    sort: Literal["share", "lightness", "hue", "index"] | None = None,
    **options: Unpack[FitKeywords],
) -> Palette:
    """Return the dominant colors of one or more images. Transparent pixels are ignored.

    Args:
        images: One image, of any type that `quantize` accepts, or an iterable of images.
        colors: The number of colors, if the images have that many. By default, all clearly
            distinct colors, up to 16.
        vivid: Put distinct, saturated colors first, each one present in the image; then neutrals.
        ignore: Background colors to exclude, together with similar colors.
        mask: An (h, w) array, an image or a path, zero at pixels to ignore; or one per image.
        sort: By "share" (the default), "lightness" or "hue". With "index", the result is one
            indexed image's table, in stored order.
        options: The options of `quantize` for reading an image and fitting its palette.
    """
    extractor = PaletteExtractor(
        {"colors": colors, "vivid": vivid, "ignore": ignore, "sort": sort, **options}
    )
    images = convert_array_like(images)
    is_single_image = (
        isinstance(images, str | bytes | bytearray | memoryview)
        or hasattr(images, "read")
        or (isinstance(images, np.ndarray) and images.ndim < 4)
    )
    sources: Any = images if isinstance(images, Iterable) and not is_single_image else [images]
    masks: Any = repeat(mask)
    if isinstance(mask, list | tuple) and any(
        item is None or isinstance(item, Image.Image | str | os.PathLike) or np.ndim(item) == 2
        for item in mask
    ):
        sources = list(sources)
        masks = mask
        if len(sources) != len(mask):
            raise OptionError(f"`mask` has {len(mask)} masks for {len(sources)} images")

    if extractor.exports_table:
        sources = list(sources)
        if len(sources) != 1 or mask is not None:
            raise OptionError(Message("`sort` index takes one image, and no mask"))
        return extractor.export_table(sources[0])

    def iter_histograms() -> Iterator[Histogram]:
        source = None
        for source, source_mask in zip(sources, masks, strict=False):
            mask_array = None if source_mask is None else parse_plane("mask", source_mask)
            histogram, notes = extractor.count_colors(source, mask_array)
            _emit_warnings(notes, source)
            yield histogram
        if source is None:
            raise InputError("no images were given")

    return extractor.extract_palette(merge_histograms(iter_histograms()))


def compare(
    image: Source, sizes: Iterable[int] = (4, 8, 16, 64), **options: Unpack[Keywords]
) -> Image.Image:
    """Return a sheet that shows `image` at each palette size, with its file size and score.

    Args:
        image: An image, of any type that `quantize` accepts.
        sizes: Up to 12 palette sizes.
        options: The keyword options of `quantize`.
    """
    from quantize.views.comparison import ComparisonEntry, draw_comparison_sheet

    if "colors" in options:
        raise OptionError("`compare` takes its palette sizes as `sizes`, not as `colors`")
    variants = [resolve_settings(validate_options({**options, "colors": size})) for size in sizes]
    if not 0 < len(variants) <= _MAX_COMPARED_SIZES:
        raise OptionError(Message("`compare` takes 1 to {} palette sizes", _MAX_COMPARED_SIZES))
    raster = load_image(image, variants[0].input)
    _emit_warnings(raster.source.notes, image)
    results = (quantize_raster(raster, variant, 0) for variant in variants)
    entries = (
        ComparisonEntry(result.to_pil(), result.palette.swatches, result.stats, result.score)
        for result in results
    )
    return draw_comparison_sheet(get_source_name(image), raster, entries, len(variants))


def _emit_warnings(notes: tuple[str, ...], source: Source) -> None:
    for note in notes:
        warnings.warn(
            f"{get_source_name(source) or 'image'}: {note}", QuantizeWarning, stacklevel=3
        )
