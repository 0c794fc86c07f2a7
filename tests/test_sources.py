"""Decoding matches browsers in color encoding, orientation, timing and truncation handling."""

import io
import struct
import zlib
from fractions import Fraction

import av
import numpy as np
import pytest
from images import (
    SAMPLES,
    build_png_chunk,
    build_raw_png,
    encode_animation,
    encode_image,
    make_noise,
    make_solid_image,
    open_image,
    parse_png_chunks,
    to_rgba,
)
from PIL import Image

from quantize import InputError, extract_palette, quantize
from quantize.parallel import limit_threads


def quantize_to_srgb(data, **options):
    """Quantize to 256 colors, by default for GIF, which has no color tags and so forces sRGB."""
    return quantize(data, 256, **{"format": "gif", **options}).to_array()


def build_one_pixel_png(color, *chunks):
    return build_raw_png(1, 8, 2, [bytes(color)], *chunks)


def build_gamma_chunk(value):
    return build_png_chunk(b"gAMA", struct.pack(">I", round(value * 1e5)))


def build_cicp_chunk(primaries, transfer):
    return build_png_chunk(b"cICP", bytes([primaries, transfer, 0, 1]))


P3_CHROMATICITY_CHUNK = build_png_chunk(
    b"cHRM", struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
)


@pytest.mark.parametrize(
    ("color", "chunks", "expected"),
    [
        ((200, 80, 40), [build_cicp_chunk(12, 13)], (216, 69, 17)),
        ((200, 80, 40), [P3_CHROMATICITY_CHUNK, build_gamma_chunk(0.45455)], (216, 69, 17)),
        ((200, 80, 40), [P3_CHROMATICITY_CHUNK], (200, 80, 40)),
        (
            (200, 80, 40),
            [build_cicp_chunk(1, 13), P3_CHROMATICITY_CHUNK, build_gamma_chunk(1)],
            (200, 80, 40),
        ),
        (
            (200, 80, 40),
            [build_png_chunk(b"sRGB", b"\0"), P3_CHROMATICITY_CHUNK, build_gamma_chunk(1)],
            (200, 80, 40),
        ),
        ((9, 80, 40), [build_gamma_chunk(0.45455)], (9, 80, 40)),
        ((128,) * 3, [build_gamma_chunk(1)], (188,) * 3),
        ((55,) * 3, [build_cicp_chunk(1, 8)], (128,) * 3),
        ((171,) * 3, [build_cicp_chunk(9, 16)], (255,) * 3),
        ((97,) * 3, [build_cicp_chunk(9, 18)], (100,) * 3),
    ],
    ids=range(10),
)
def test_png_color_chunks_convert_to_srgb(color, chunks, expected):
    pixels = quantize_to_srgb(build_one_pixel_png(color, *chunks))
    assert pixels[0, 0].tolist() == pytest.approx(expected, abs=1)


def test_gamma_chunk_is_kept_only_in_png_with_adaptive_palette():
    data = build_one_pixel_png((128,) * 3, build_gamma_chunk(1))
    assert b"gAMA" in quantize(data).to_bytes()
    assert to_rgba(quantize(data).to_bytes("webp"))[0, 0, 0] == extract_palette(data)[0][0] == 188
    for options in ({"palette": "gray256"}, {"keep": "red"}):
        output = quantize(data, **options).to_bytes()
        assert b"gAMA" not in output
        assert to_rgba(output)[0, 0, 0] == 188


def test_animated_avif_primaries_and_loop_count_are_read():
    data = encode_animation(
        [make_solid_image((200, 80, 40)), make_solid_image((0, 0, 0))], "AVIF", quality=100
    )
    data = data.replace(b"nclx\0\1", b"nclx\0\x0c")
    assert quantize_to_srgb(data)[0, 9, 9].tolist() == pytest.approx((216, 69, 17), abs=3)
    non_looping_data = data.replace(b"elst\1\0\0\1", b"elst\1\0\0\0")
    assert open_image(quantize(data).to_bytes()).info["loop"] == 0
    assert open_image(quantize(non_looping_data).to_bytes()).info["loop"] == 1


@pytest.mark.parametrize("format", ["PNG", "WEBP", "AVIF"])
def test_exif_orientation_applies_to_animation_frames(format):
    exif, frame = Image.Exif(), make_solid_image((0, 0, 0), 32, 16)
    exif[0x0112], frame[:, :8] = 6, 255
    frames = quantize_to_srgb(encode_animation([frame, 255 - frame], format, exif=exif))
    assert frames.shape == (2, 32, 16, 3)
    assert frames[0, 2].min() > 240 > 15 > frames[1, 2].max()


def build_bmp(depth, rows, masks=bytes(16), profile=b""):
    """Build a 2x1 BMP with a BITMAPV5HEADER."""
    header = struct.pack("<IiiHHI20x", 124, 2, 1, 1, depth, 3 * any(masks)) + masks
    header += (b"DEBM" if profile else b"BGRs") + struct.pack(
        "<52xII4x", 124 + len(rows), len(profile)
    )
    return b"BM" + struct.pack("<I4xI", 0, 138) + header + rows + profile


def test_bmp_alpha_mask_and_icc_profile_are_applied():
    masks = struct.pack("<4I", 0x7C00, 0x3E0, 0x1F, 0x8000)
    pixels = quantize_to_srgb(build_bmp(16, b"\0\xfc\0\x7c", masks))
    assert pixels[0].tolist() == [[255, 0, 0, 255], [0] * 4]
    profile = open_image(SAMPLES / "rocket.jpg").info["icc_profile"]
    png = encode_image(make_solid_image((60, 160, 40), 2, 1), icc_profile=profile)
    bmp = build_bmp(24, bytes([40, 160, 60] * 2 + [0, 0]), profile=profile)
    assert np.array_equal(quantize_to_srgb(bmp), quantize_to_srgb(png))
    with pytest.raises(InputError, match="not supported"):
        quantize(build_bmp(16, bytes(4), struct.pack("<4I", 0xF00, 0xF0, 0xF, 0xF000)))


def test_tiff_thumbnail_is_not_counted_as_page():
    import tifffile

    with tifffile.TiffWriter("a.tif") as file:
        file.write(make_noise(4, 4), subfiletype=1)
        file.write(make_noise(9, 8))
    assert quantize("a.tif").indices.shape == (8, 9)


def test_png_with_large_text_chunk_decodes():
    text = b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(bytes(5_000_000))
    png = build_one_pixel_png((1, 2, 3), build_png_chunk(b"iTXt", text))
    assert quantize_to_srgb(png).tolist() == [[[1, 2, 3]]]


@pytest.mark.parametrize("thread_count", [1, 2])
@pytest.mark.parametrize("width", [20, 1500])
def test_png_edge_cases_are_independent_of_size_and_thread_count(thread_count, width):
    rows, exif = [bytes([9] * 3 * width)] * (width + 2), Image.Exif()
    exif[0x0112] = 6
    without_iend = build_raw_png(width, 8, 2, rows)[:-12]
    with_trailing_exif = without_iend + build_png_chunk(b"eXIf", exif.tobytes()[6:])
    with limit_threads(thread_count):
        assert quantize(without_iend).indices.shape == (width + 2, width)
        assert quantize(with_trailing_exif).indices.shape == (width, width + 2)
        with pytest.raises(InputError, match="truncated"):
            quantize(build_raw_png(width, 8, 2, rows[::2], height=width))


def encode_video(
    frames,
    timestamps=None,
    container="mp4",
    codec="libx264",
    pixel_format="yuv420p",
    **codec_attributes,
):
    """Encode `frames` as a video. `timestamps` are in milliseconds and default to 25 fps."""
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        height, width = frames[0].shape[:2]
        stream = output.add_stream(codec, rate=25, width=width, height=height, pix_fmt=pixel_format)
        stream.codec_context.time_base = Fraction(1, 1000)
        for name, value in codec_attributes.items():
            setattr(stream.codec_context, name, value)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgba" if pixels.shape[2] == 4 else "rgb24")
            frame = frame.reformat(
                format=pixel_format, dst_colorspace="ITU709" if height > 576 else None
            )
            frame.pts = timestamps[index] if timestamps else 40 * index
            frame.time_base = Fraction(1, 1000)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return file.getvalue()


def test_video_frame_durations_follow_timestamps():
    frames = [make_solid_image((60 * index, 0, 0)) for index in range(5)]
    assert quantize(encode_video(frames, [0, 30, 70, 5000, 5040])).durations[:4] == [
        30,
        40,
        4930,
        40,
    ]


def test_untagged_hd_video_decodes_as_bt709():
    data = encode_video([make_solid_image((220, 30, 30), 1280, 720)])
    assert quantize_to_srgb(data, resize="8x")[2, 2].tolist() == pytest.approx((220, 30, 30), abs=3)


def test_hlg_video_is_tone_mapped():
    data = encode_video([make_solid_image((191,) * 3)], color_primaries=9, color_trc=18)
    assert quantize_to_srgb(data).min() > 235


@pytest.mark.parametrize(
    ("matrix", "transform"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, -1, 0), lambda frame: np.rot90(frame, -1)),
        ((0, 1, 1, 0), lambda frame: frame.swapaxes(0, 1)),
    ],
)
def test_video_display_matrix_is_applied(matrix, transform):
    frame = make_solid_image((0, 0, 0), 48, 32)
    frame[:16, :16] = 255
    data = encode_video([frame])
    matrix_offset = data.index(b"tkhd") + 44
    a, b, c, d = (65536 * sign for sign in matrix)
    data = data[:matrix_offset] + struct.pack(">5i", a, b, 0, c, d) + data[matrix_offset + 20 :]
    assert np.array_equal(quantize_to_srgb(data) > 128, transform(frame) > 128)


def test_webm_alpha_is_decoded_and_truncation_is_detected():
    frames = [make_noise(32, 32, 4, seed) for seed in range(40)]
    for frame in frames:
        frame[:16, :, 3], frame[16:, :, 3] = 0, 255
    data = encode_video(frames, container="webm", codec="libvpx-vp9", pixel_format="yuva420p")
    assert quantize_to_srgb(data, frame=30)[[2, 29], 9, 3].tolist() == [0, 255]
    with pytest.raises(InputError, match="truncated"):
        quantize(data[: len(data) // 2])


def test_stats_frame_count_matches_written_frames():
    frames = [make_solid_image((red, 0, 0)) for red in range(20)]
    result = quantize(encode_animation(frames, duration=15), 32, format="gif")
    assert result.stats.frames == open_image(result.to_bytes()).n_frames < 20
    assert not result.stats.lossless


def test_apng_uses_bit_depth_8_for_ffmpeg_compatibility():
    source = encode_animation([make_solid_image((0, 0, 0)), make_solid_image((9, 9, 9))])
    header = parse_png_chunks(quantize(source).to_bytes())[b"IHDR"]
    assert header[8] == 8
