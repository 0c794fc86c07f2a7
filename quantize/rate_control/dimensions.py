"""Choosing the dimensions and the frame rate at which an image fits `max_size`."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from quantize.context import EncodeJob, build_context
from quantize.encoder import Encoder
from quantize.engine import tuning
from quantize.engine.analysis import ImageAnalysis
from quantize.engine.prepare import cache_small_raster, compute_fitted_size, resample_raster
from quantize.engine.timing import (
    Timeline,
    build_timeline,
    get_playback_durations,
    get_stored_durations,
)
from quantize.errors import Message, TargetError
from quantize.model.params import SearchRange
from quantize.model.raster import Raster, build_raster
from quantize.model.settings import Target
from quantize.policy.strategies import list_strategies
from quantize.rate_control.root_finding import find_root
from quantize.rate_control.sampling import Sample, select_frame_runs
from quantize.rate_control.strategy_search import get_expected_gain, probe_start
from quantize.rate_control.targets import QualityTarget
from quantize.rate_control.trials import TrialRunner

MIN_SIDE_PIXELS = 16


def choose_dimensions(original: Raster, job: EncodeJob, target: Target, max_pixels: int) -> Encoder:
    """Return an encoder for the largest copy of `original` that looks good within `max_size`.

    The frame rate is lowered before the dimensions are.
    """
    max_size, original_side = target.max_size or 0, max(original.width, original.height)
    analysis = _analyze_early_frames(original, job)
    *higher_rates, min_fps = _list_frame_rates(original, analysis)
    timeline = build_timeline(original, min_fps)
    frame_count = len(timeline) if timeline else original.frame_count
    runs, run_length = select_frame_runs(
        timeline or dict(enumerate(get_stored_durations(original))), analysis
    )

    @lru_cache(maxsize=1)  # The last one tried is often the result.
    def build_encoder(side: int, fps: float | None) -> Encoder:
        return _build_resampled_encoder(original, build_timeline(original, fps), side, job)

    largest_sample: Raster | None = None

    def build_sample_encoder(side: int) -> Encoder:
        """Shrinking an earlier sample is faster than decoding it again."""
        nonlocal largest_sample
        if largest_sample and side <= max(largest_sample.width, largest_sample.height):
            return _build_resampled_encoder(largest_sample, None, side, job)
        encoder = _build_resampled_encoder(original, runs, side, job)
        largest_sample = encoder.context.original
        return encoder

    def measure_margin(side: float) -> float:
        side = round(side)
        encoder = build_sample_encoder(side) if run_length > 1 else build_encoder(side, min_fps)
        raster = encoder.context.original
        total_pixel_count = raster.width * raster.height * frame_count
        sample = Sample(raster, total_pixel_count, run_length)
        return math.log(max_size / _estimate_good_size(encoder, sample, target.quality))

    pixel_count = original.width * original.height * frame_count
    max_side = max(1, int(original_side * min(max_pixels / pixel_count, 1) ** 0.5))
    bits_per_pixel = analysis.interpolate_value(tuning.AUTO_BITS_PER_PIXEL[frame_count > 1])
    # With a quality as well, the later search cannot compensate for an image that is too large.
    window = tuning.AUTO_MARGIN_WINDOWS[target.quality is not None]
    side, margin = find_root(
        measure_margin,
        SearchRange(min(MIN_SIDE_PIXELS, max_side), max_side, -tuning.SIDE_EXPONENT, True),
        start=original_side * (8 * max_size / bits_per_pixel / pixel_count) ** 0.5,
        window=window,
        trial_count=tuning.AUTO_TRIAL_COUNT,
    )
    if original.source.is_video and side <= MIN_SIDE_PIXELS and margin < tuning.MIN_AUTO_MARGIN:
        template = "`max_size` {:,} bytes is out of reach at any dimensions; use `trim` or `fps`"
        raise TargetError(Message(template, max_size))
    fps = min_fps
    if side == original_side and min_fps:  # The surplus is spent on more frames.
        max_fps = min_fps * min(math.exp(margin - max(window[0], 0)), max_pixels / pixel_count)
        fps = next((rate for rate in higher_rates if rate and rate <= max_fps), min_fps)
    return build_encoder(round(side), fps)


def _build_resampled_encoder(
    raster: Raster, timeline: Timeline | None, side: int, job: EncodeJob
) -> Encoder:
    size = compute_fitted_size(raster.width, raster.height, (side, side))
    return Encoder(build_context(cache_small_raster(resample_raster(raster, timeline, size)), job))


def _analyze_early_frames(original: Raster, job: EncodeJob) -> ImageAnalysis:
    """The very first frame may be a blank title, and late ones are slow to reach."""
    indices = sorted({original.frame_count // 8, original.frame_count // 3})
    frames = list(original.iter_selected_frames(indices))
    return build_context(build_raster(frames), job).analysis


def _list_frame_rates(original: Raster, analysis: ImageAnalysis) -> list[float | None]:
    """Return descending integer fractions of the frame rate, which keep motion even."""
    if original.frame_count == 1:
        return [None]
    # A recording with pauses still moves at its median rate between them.
    fps = 1000 / float(np.median(get_playback_durations(original)))
    min_fps = analysis.interpolate_value(tuning.AUTO_FPS)
    max_divisor = max(int(fps / min_fps + 0.01), 1)
    return [fps / divisor for divisor in range(1, max_divisor + 1)]


def _estimate_good_size(encoder: Encoder, sample: Sample, quality: float | None) -> float:
    """Return the bytes that the image needs for `quality`, or to look good, from one trial."""
    context = encoder.context
    min_score = min(quality or context.analysis.interpolate_value(tuning.AUTO_SCORE), 99)
    target = QualityTarget(min_score, context.original)
    is_start_good = context.analysis.is_video and quality is None
    is_start_good &= not context.settings.dither.is_enabled
    strategy = list_strategies(context, Target(None if is_start_good else min_score, None)).primary[
        0
    ]
    start = probe_start(TrialRunner(encoder, target, strategy))
    candidate = encoder.encode_image(strategy.build_params(start))
    context.job.on_trial()
    size = candidate.estimated_size * sample.compute_size_factor(candidate)
    if is_start_good:
        return size  # For a video, the strategy's start is what looks good.
    margin = min(target.estimate_margin(candidate), tuning.MAX_EXTRAPOLATED_MARGIN)
    log_factor = -tuning.SIZE_PER_ERROR_EXPONENT * margin - get_expected_gain(strategy)
    return size * math.exp(log_factor)
