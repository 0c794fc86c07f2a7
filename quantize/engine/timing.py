"""Frame selection and durations for trimming an animation and limiting its frame rate."""

from __future__ import annotations

import math

from quantize.errors import InputError, Message
from quantize.model.raster import DEFAULT_FRAME_DELAY_MS, MIN_FRAME_DELAY_MS, Raster

Timeline = dict[int, float]
"""Duration in milliseconds by source frame index, in ascending order of index."""

# A frame that ends within this fraction of a tick after a tick does not cover that tick.
_TICK_TOLERANCE = 0.01
# A shorter duration may be rounded down to one that browsers slow down.
_MIN_DURATION_MS = MIN_FRAME_DELAY_MS + 1


def get_stored_durations(raster: Raster) -> list[float]:
    return list(raster.durations or (frame.duration for frame in raster.iter_frames()))


def get_playback_durations(raster: Raster) -> list[float]:
    """Return the durations in milliseconds as browsers play them: short delays get the default."""
    durations = get_stored_durations(raster)
    if raster.source.is_video:
        return durations
    return [delay if delay > MIN_FRAME_DELAY_MS else DEFAULT_FRAME_DELAY_MS for delay in durations]


def build_timeline(
    raster: Raster, fps: float | None, trim: tuple[float, float] | None = None
) -> Timeline | None:
    """Return the timeline after `trim` (in seconds) and `fps`, or None if they change nothing."""
    if raster.frame_count == 1 or not (fps or trim or raster.source.is_video):
        return None
    original = dict(enumerate(get_playback_durations(raster)))
    trimmed = _trim_timeline(original, *trim) if trim else original
    timeline = limit_frame_rate(trimmed, fps)
    return None if timeline == original else timeline


def _trim_timeline(timeline: Timeline, start_seconds: float, end_seconds: float) -> Timeline:
    start_ms, end_ms = 1000 * start_seconds, 1000 * end_seconds
    trimmed = {}
    elapsed_ms = 0.0
    for frame_index, duration in timeline.items():
        overlap_ms = min(elapsed_ms + duration, end_ms) - max(elapsed_ms, start_ms)
        # Drop a frame that the cut leaves shorter than a browser can play.
        if overlap_ms > min(_MIN_DURATION_MS, duration / 2):
            trimmed[frame_index] = duration if overlap_ms > duration - 1e-6 else overlap_ms
        elapsed_ms += duration
    if not trimmed:
        raise InputError(
            Message("`trim` leaves no frame: the input is {:.2f} seconds long", elapsed_ms / 1000)
        )
    return trimmed


def limit_frame_rate(timeline: Timeline, fps: float | None) -> Timeline:
    """Sample `timeline` at `fps` ticks per second. A frame lasts for all the ticks it covers."""
    tick_ms = 1000 / (fps or math.inf)
    min_duration = min(timeline.values())
    # The tolerances accept a GIF that already has this rate, whose durations were rounded.
    is_within_rate = min_duration >= tick_ms - MIN_FRAME_DELAY_MS and (
        len(timeline) - 0.5
    ) * tick_ms <= sum(timeline.values())
    if is_within_rate and min_duration >= _MIN_DURATION_MS:
        return timeline
    if tick_ms < _MIN_DURATION_MS:
        tick_ms = 2 * MIN_FRAME_DELAY_MS
    sampled = {}
    elapsed_ms = 0.0
    elapsed_ticks = 0
    for frame_index, duration in timeline.items():
        elapsed_ms += duration
        tick_count = math.ceil(elapsed_ms / tick_ms - _TICK_TOLERANCE) - elapsed_ticks
        if tick_count > 0:
            elapsed_ticks += tick_count
            sampled[frame_index] = tick_count * tick_ms
    return sampled or {min(timeline): tick_ms}
