"""Reporting a target that is out of reach, with the best result and what to do."""

from __future__ import annotations

import math

import numpy as np

from quantize.color.pixels import has_translucent
from quantize.context import EncodeContext
from quantize.encoder import Candidate, Encoder
from quantize.engine import tuning
from quantize.engine.metrics.measures import compute_min_frame_score
from quantize.engine.timing import get_playback_durations
from quantize.errors import SKIP_IF_LARGER_ADVICE, Message, TargetError
from quantize.model.settings import Target
from quantize.policy.params import choose_params
from quantize.rate_control.dimensions import MIN_SIDE_PIXELS, choose_dimensions
from quantize.text import format_count


def check_quality_target(best: Candidate, score: float, target: Target) -> None:
    """Raise TargetError unless `best` meets the quality, and any `max_size` that goes with it."""
    assert target.quality is not None
    if score < target.quality:
        best_score, palette = math.floor(10 * score) / 10, _describe_palette(best)
        if _loses_translucency(best.context):
            palette = Message("{} and only on/off alpha, which `background` would flatten", palette)
        advice = Message("ask for `quality` {}", math.floor(best_score))
        raise TargetError(
            Message(
                "`quality` {:g} is out of reach: the best is {:g}, with {}; {}{}",
                target.quality,
                best_score,
                palette,
                advice if best_score >= 0 else "allow more colors",
                SKIP_IF_LARGER_ADVICE,
            )
        )
    if target.max_size is not None and len(best.file) > target.max_size:
        raise TargetError(
            Message(
                "`max_size` {:,} bytes is out of reach at `quality` {:g}: {}",
                target.max_size,
                target.quality,
                _describe_size(best),
            )
        )


def check_size_target(best: Candidate, score: float, target: Target) -> None:
    """Raise TargetError unless `best` fits `max_size` with an acceptable score."""
    if len(best.file) > (target.max_size or 0):
        cause = _describe_size(best)
    elif is_degraded_by_size(best.context, score):
        cause = f"the image would score only {score:.0f}"
    else:
        return
    advice = _suggest_dimensions(best.context, target)
    raise TargetError(
        Message("`max_size` {:,} bytes is out of reach: {}{}", target.max_size, cause, advice)
    )


def is_degraded_by_size(context: EncodeContext, score: float) -> bool:
    """Return True if `score` is too low, and `max_size`, not the palette, caused that."""
    if score >= tuning.MIN_SCORE:
        return False

    def compute_baseline_score(color_count: int | None) -> float:
        baseline = Encoder(context).encode_image(choose_params(context, color_count))
        return compute_min_frame_score(context.original, baseline.remapped)

    settings = context.settings.palette
    color_count = None if context.analysis.is_video else settings.baseline_color_count
    if score < compute_baseline_score(color_count) - tuning.MAX_SCORE_LOSS:
        return True
    # A negative score is refused if the largest palette, which a larger size buys, would mend it.
    return score < 0 <= compute_baseline_score(context.max_color_count)


def _suggest_dimensions(context: EncodeContext, target: Target) -> str:
    original = context.original
    smaller = choose_dimensions(
        original, context.job, target, original.pixel_count
    ).context.original
    is_too_small = max(smaller.width, smaller.height) <= MIN_SIDE_PIXELS
    if is_too_small or smaller.pixel_count >= original.pixel_count:
        return ""
    fps = 1000 / float(np.median(get_playback_durations(smaller)))
    fps_advice = Message(" `fps` {:.3g}", fps) if smaller.frame_count < original.frame_count else ""
    return Message(
        "; use `resize` {}x{}{}, or `resize` auto", smaller.width, smaller.height, fps_advice
    )


def _describe_palette(candidate: Candidate) -> str:
    colors = format_count(len(candidate.remapped.table.colors), "color")
    return f"the given or shared palette of {colors}" if candidate.context.fixed_table else colors


def _describe_size(candidate: Candidate) -> str:
    return f"the smallest is {len(candidate.file):,} bytes, with {_describe_palette(candidate)}"


def _loses_translucency(context: EncodeContext) -> bool:
    return context.raster is not context.original and any(
        has_translucent(frame.pixels) for frame in context.original.iter_frames()
    )
