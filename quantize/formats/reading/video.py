"""Decoding video with PyAV."""

from __future__ import annotations

import io
import math
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import Any

import numpy as np

from quantize.color.encodings import CAMERA_TRANSFER_CODES, SRGB_TRANSFER_CODE
from quantize.color.pixels import (
    OPAQUE,
    PIXEL,
    Pixels,
    clear_hidden_colors,
    get_channels,
    has_alpha,
)
from quantize.engine.prepare import compute_fitted_size, pad_pixels
from quantize.errors import InputError, build_missing_extra_error
from quantize.formats.reading.arrays import to_uint8
from quantize.formats.reading.color import get_color_encoding
from quantize.formats.reading.decode import build_damaged_file_error, translate_decoder_errors
from quantize.model.raster import Frame, Raster
from quantize.parallel import get_thread_count

# If the H.273 matrix coefficients are unspecified, a frame larger than SD is assumed to be BT.709.
_UNSPECIFIED_MATRIX = 2
# Players show these as sRGB. Encoders write the SD codes only to name a matrix.
_SD_PRIMARIES_CODES = (4, 5, 6, 7)
_SDR_TRANSFER_CODES = (4, 5, 7, *CAMERA_TRANSFER_CODES)
_MAX_SD_WIDTH = 1279
_MAX_SD_HEIGHT = 576
# FFmpeg's native VP8 and VP9 decoders ignore WebM alpha.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# SWS_BICUBIC | SWS_FULL_CHR_H_INT | SWS_ACCURATE_RND. The fast path is two levels too dark.
_SWSCALE_FLAGS = 0x4 | 0x2000 | 0x40000
_DEFAULT_FRAME_DURATION_MS = 40
# These containers index their keyframes and store presentation timestamps, so a seek is exact.
_SEEKABLE_CONTAINERS = ("mov", "matroska")
# Decoding up to this many frames is as fast as a seek, which empties the decoder's pipeline.
_MAX_SKIPPED_FRAMES = 8
# A complete video may end before its declared duration by the sum of these tolerances.
_END_TOLERANCE_SECONDS = 0.25
_END_TOLERANCE_FRACTION = 0.02


def read_video(data: bytes) -> Raster:
    """Return the first video stream of `data`, with its display matrix and pixel aspect applied."""
    try:
        import av
    except ImportError:
        raise build_missing_extra_error("video", "video", "av") from None

    def open_container() -> Any:
        with translate_decoder_errors():
            return av.open(io.BytesIO(data), "r")

    with open_container() as container:
        if not container.streams.video:
            raise InputError("the file has no video stream")
        durations, keyframes = _read_index(container)
    with open_container() as container:
        first_frame = next(_iter_decoded_frames(container), None)
        if first_frame is None:
            raise build_damaged_file_error("the video has no decodable frame")
        with translate_decoder_errors():
            pixel_aspect = container.streams.video[0].sample_aspect_ratio or 1
            display_matrix = first_frame.side_data.get("DISPLAYMATRIX")
        stored_size = round(first_frame.width * pixel_aspect), first_frame.height
        is_transposed, row_step, column_step = _parse_display_matrix(display_matrix)

    def iter_selected_frames(indices: Sequence[int], can_seek: bool = True) -> Iterator[Any]:
        keyframe_indices = list(keyframes) if can_seek else [0]
        with open_container() as container:
            frames, next_index, frame = _iter_decoded_frames(container), 0, None
            for position, frame_index in enumerate(indices):
                start = keyframe_indices[bisect_right(keyframe_indices, frame_index) - 1]
                if start > next_index + _MAX_SKIPPED_FRAMES:
                    frames, next_index = _iter_frames_from(container, keyframes[start]), start + 1
                    frame = next(frames, None)
                    if frame is None or frame.pts != keyframes[start]:
                        # With intra refresh, a keyframe is only the start of a gradual recovery.
                        yield from iter_selected_frames(indices[position:], can_seek=False)
                        return
                for _ in range(frame_index + 1 - next_index):
                    # There may be fewer frames than packets. The last frame is then repeated.
                    frame = next(frames, frame)
                next_index = frame_index + 1
                yield frame

    def iter_scaled_frames(indices: Sequence[int], size: tuple[int, int]) -> Iterator[Pixels]:
        reformatter = av.video.reformatter.VideoReformatter()
        scaled_size = size[::-1] if is_transposed else size
        for frame in iter_selected_frames(indices):
            # A recorded window may change its shape, and is then padded.
            size_ratios = frame.width / first_frame.width, frame.height / first_frame.height
            shape = [side * ratio for side, ratio in zip(scaled_size, size_ratios, strict=True)]
            fitted_size = compute_fitted_size(shape[0], shape[1], scaled_size, math.inf)
            pixels = pad_pixels(
                _convert_frame(reformatter, frame, fitted_size), scaled_size, OPAQUE
            )
            pixels = pixels.T if is_transposed else pixels
            yield np.ascontiguousarray(pixels[::row_step, ::column_step])

    width, height = stored_size[::-1] if is_transposed else stored_size

    def iter_frames() -> Iterator[Frame]:
        return map(Frame, iter_scaled_frames(range(len(durations)), (width, height)), durations)

    return Raster(
        width,
        height,
        len(durations),
        iter_frames,
        durations=durations,
        iter_scaled_frames=iter_scaled_frames,
    )


def _parse_display_matrix(matrix: Any) -> tuple[bool, int, int]:
    """Return whether to transpose the frames, and the row and column steps (1 or -1) after that."""
    # The coefficients are named as in ISO 14496-12.
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix)) if matrix else (1, 0, 0, 0, 1)
    is_transposed = abs(b) > abs(a)
    y_scale, x_scale = (b, c) if is_transposed else (d, a)
    return is_transposed, 1 if y_scale > 0 else -1, 1 if x_scale > 0 else -1


def _read_index(container: Any) -> tuple[tuple[float, ...], dict[int, int]]:
    """Return each frame's milliseconds, and each keyframe's timestamp by its frame index.

    Only packets are read. Raise EOFError if the video is truncated.
    """
    stream = container.streams.video[0]
    start_times_ms = []
    keyframe_timestamps = {}  # By start time in milliseconds.
    packet_count = 0
    last_frame = (-math.inf, 0.0)  # (start in seconds, duration in milliseconds)
    end_seconds = 0.0
    for packet in _iter_packets(container):
        timestamp = packet.dts if packet.pts is None else packet.pts
        if packet.is_corrupt:
            raise EOFError
        if not packet.size or timestamp is None:
            continue
        if packet.time_base is None:
            raise build_damaged_file_error("a stream has no time base")
        start_seconds = float(timestamp * packet.time_base)
        duration_seconds = float((packet.duration or 0) * packet.time_base)
        end_seconds = max(end_seconds, start_seconds + duration_seconds)
        if packet.stream.index == stream.index:
            packet_count += 1
            if not packet.is_discard:
                start_times_ms.append(1000 * start_seconds)
                if packet.is_keyframe and packet.pts is not None:
                    keyframe_timestamps[start_times_ms[-1]] = packet.pts
                last_frame = max(last_frame, (start_seconds, 1000 * duration_seconds))
    _, last_duration_ms = last_frame
    declared_seconds = (container.duration or 0) / 1e6
    if packet_count < stream.frames:
        tolerance_seconds = last_duration_ms / 2000  # Half a frame.
    else:
        tolerance_seconds = _END_TOLERANCE_SECONDS + _END_TOLERANCE_FRACTION * declared_seconds
    ends_early = end_seconds < declared_seconds - tolerance_seconds
    if not start_times_ms or (packet_count != stream.frames and ends_early):
        raise EOFError
    start_times_ms.sort()
    keyframes = {0: 0}
    if container.format.name.split(",")[0] in _SEEKABLE_CONTAINERS:
        for time_ms, timestamp in sorted(keyframe_timestamps.items()):
            keyframes[bisect_left(start_times_ms, time_ms)] = timestamp
    durations_ms = np.diff(start_times_ms).round(3).tolist()
    median_ms = float(np.median(durations_ms)) if durations_ms else _DEFAULT_FRAME_DURATION_MS
    has_plausible_last_duration = last_duration_ms > median_ms / 4
    durations_ms.append(round(last_duration_ms, 3) if has_plausible_last_duration else median_ms)
    return tuple(durations_ms), keyframes


def _iter_packets(container: Any) -> Iterator[Any]:
    with translate_decoder_errors():
        yield from container.demux()


def _iter_frames_from(container: Any, timestamp: int) -> Iterator[Any]:
    """Yield the frames from the keyframe at `timestamp`. A seek may land before it."""
    with translate_decoder_errors():
        container.seek(timestamp, stream=container.streams.video[0])
    return dropwhile(lambda frame: frame.pts < timestamp, _iter_decoded_frames(container))


def _iter_decoded_frames(container: Any) -> Iterator[Any]:
    import av

    stream = container.streams.video[0]
    if (decoder := stream.codec_context) is None:
        raise InputError("the video codec is not supported")
    alpha_mode = {key.lower(): value for key, value in stream.metadata.items()}.get("alpha_mode")
    thread_count = get_thread_count()
    with translate_decoder_errors():
        if alpha_mode == "1" and decoder.name in _ALPHA_DECODERS:
            decoder = av.CodecContext.create(_ALPHA_DECODERS[decoder.name], "r")
        elif thread_count > 1 and not decoder.is_open:
            decoder.thread_type = "AUTO"
            decoder.thread_count = thread_count
        for packet in container.demux(stream):
            yield from decoder.decode(packet)


def _convert_frame(reformatter: Any, frame: Any, size: tuple[int, int]) -> Pixels:
    """Return the PyAV `frame` as sRGB pixels, scaled to `size` (width, height)."""
    is_hd = frame.width > _MAX_SD_WIDTH or frame.height > _MAX_SD_HEIGHT
    matrix = "ITU709" if frame.colorspace == _UNSPECIFIED_MATRIX and is_hd else None
    primaries = 1 if frame.color_primaries in _SD_PRIMARIES_CODES else frame.color_primaries
    transfer = SRGB_TRANSFER_CODE if frame.color_trc in _SDR_TRANSFER_CODES else frame.color_trc
    encoding = get_color_encoding({"cicp": (primaries, transfer)}).encoding
    pixel_format = "rgba64le" if encoding and encoding.is_hdr else "rgba"
    with translate_decoder_errors():
        frame = reformatter.reformat(
            frame, *size, pixel_format, matrix, interpolation=_SWSCALE_FLAGS
        )
        samples = frame.to_ndarray()
    if encoding is None:
        pixels: Pixels = np.array(samples).view(PIXEL)[..., 0]
    else:
        pixels = encoding.to_srgb(samples)
        get_channels(pixels)[..., 3] = to_uint8(samples[..., 3])
    return clear_hidden_colors(pixels) if has_alpha(pixels) else pixels
