"""Images as other programs write them: unusual tags, missing end markers and minor formats."""

import io
import struct
import zlib
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import tifffile
from images import (
    build_png_chunk,
    build_raw_png,
    encode_animation,
    encode_image,
    make_few_color_image,
    make_noise,
    make_photo,
    make_solid_image,
    open_image,
    read_timeline,
    to_rgba,
)
from PIL import Image
from profiles import DISPLAY_P3
from test_reading import encode_tiff, read_pixels
from test_sources import build_cicp_chunk, build_one_pixel_png, encode_video, quantize_to_srgb

from quantize import InputError, quantize, quantize_files


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 2}])
def test_jpeg_needs_all_blocks_but_no_end_marker(options):
    data = encode_image(make_photo(), "JPEG", **options)
    assert np.array_equal(read_pixels(data[:-2]), read_pixels(data))
    for length in (len(data) - 30, len(data) // 2, data.rindex(b"\xff\xda")):
        with pytest.raises(InputError):
            quantize(data[:length])


@pytest.mark.parametrize("name", [b"pHYs", b"grAb"])
def test_bad_checksum_in_ancillary_chunk_is_ignored(name):
    chunk = build_png_chunk(name, bytes(9))[:-4] + bytes(4)
    assert quantize_to_srgb(build_one_pixel_png((1, 2, 3), chunk)).tolist() == [[[1, 2, 3]]]


def test_large_icc_profile_is_applied():
    body = b"P3\0\0" + zlib.compress(DISPLAY_P3 + bytes(3 << 20))
    data = build_raw_png(1, 8, 2, [bytes((200, 80, 40))], build_png_chunk(b"iCCP", body))
    assert quantize_to_srgb(data)[0, 0].tolist() == pytest.approx((216, 69, 17), abs=1)


@pytest.mark.parametrize("format", ["GIF", "PNG"])
def test_whole_frames_of_truncated_animation_can_be_selected(format):
    frames = [make_few_color_image(9, seed=seed) for seed in range(3)]
    data = encode_animation(frames, format)[:-60]
    assert np.array_equal(quantize(data, frame=1).to_array()[..., :3], frames[1])
    with pytest.raises(InputError, match="truncated"):
        quantize(data).to_bytes()


def test_tiff_image_in_subdirectory_is_preferred_to_thumbnail():
    file, pixels = io.BytesIO(), make_noise(32, 24)
    with tifffile.TiffWriter(file) as writer:
        writer.write(make_noise(8, 8), subfiletype=1, subifds=1)
        writer.write(pixels)
    assert np.array_equal(read_pixels(file.getvalue())[..., :3], pixels)


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_signed_tiff_keeps_order(dtype):
    samples = np.array([[-100, -1, 1, 100]], dtype) * (1 if dtype is np.int8 else 300)
    assert (np.diff(read_pixels(encode_tiff(samples))[0, :, 0].astype(int)) > 0).all()


@pytest.mark.parametrize("transfer", [1, 6, 14, 15])
def test_png_camera_transfer_codes_display_by_bt1886(transfer):
    data = build_one_pixel_png((82, 90, 37), build_cicp_chunk(1, transfer))
    assert quantize_to_srgb(data)[0, 0].tolist() == pytest.approx((72, 81, 25), abs=1)


def test_hlg_system_gamma_preserves_channel_ratios():
    data = build_one_pixel_png((80, 100, 120), build_cicp_chunk(1, 18))
    linear = ((quantize_to_srgb(data)[0, 0] / 255 + 0.055) / 1.055) ** 2.4
    # Below half of the range, scene light is the square of the signal.
    assert linear[0] / linear[2] == pytest.approx((80 / 120) ** 2, abs=0.01)


@pytest.mark.parametrize("code", [5, 6])
@pytest.mark.parametrize("color", [(128, 128, 128), (40, 180, 61)])
def test_sd_video_codes_display_as_srgb(code, color):
    data = encode_video([make_solid_image(color)], color_primaries=code, color_trc=code)
    assert quantize_to_srgb(data)[4, 4].tolist() == pytest.approx(color, abs=3)


def test_video_frames_of_another_shape_are_padded():
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as output:
        stream = output.add_stream("mjpeg", rate=10, width=64, height=32, pix_fmt="yuvj444p")
        for index, width in enumerate((64, 32)):
            white = make_solid_image((255, 255, 255), width, 32)
            packet = av.Packet(encode_image(white, "JPEG", subsampling=0))
            packet.stream, packet.time_base = stream, Fraction(1, 10)
            packet.pts = packet.dts = index
            output.mux(packet)
    row = quantize_to_srgb(file.getvalue(), frame=1)[16, :, 0]
    assert (row > 128).tolist() == [False] * 16 + [True] * 32 + [False] * 16


def test_webp_frames_are_longer_than_10_ms():
    frames = [make_solid_image((index * 5, 0, 0)) for index in range(48)]
    timestamps = [round(index * 1000 / 96) for index in range(48)]
    data = quantize(encode_video(frames, timestamps), format="webp").to_bytes()
    durations = [duration for _, duration in read_timeline(data)]
    assert min(durations) > 10
    assert sum(durations) == pytest.approx(500, abs=40)  # The last frame has the nominal 40.


def test_rotation_swaps_resolution():
    data = quantize(encode_image(make_photo(), dpi=(100, 200)), rotate=90).to_bytes()
    assert open_image(data).info["dpi"] == pytest.approx((200, 100), abs=0.1)


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [
        *((suffix, "RGBA") for suffix in ("tga", "ico", "qoi", "dds")),
        *((suffix, mode) for suffix in ("tga", "pcx") for mode in ("RGB", "P", "L")),
    ],
)
def test_minor_formats_are_read_and_truncation_is_an_error(suffix, mode):
    pixels = make_few_color_image(9, 32, 32, channels=4 if mode == "RGBA" else 3)
    image = Image.fromarray(pixels).convert(mode)
    Path("in").mkdir()
    path = Path(f"in/a.{suffix.upper()}")
    image.save(path, sizes=[(32, 32)])
    (outcome,) = quantize_files("in", "out", colors=256)
    assert np.array_equal(to_rgba(outcome.output), to_rgba(image))
    with pytest.raises(InputError):
        quantize(path.read_bytes()[: path.stat().st_size // 3])


def test_minor_format_size_is_checked_before_decoding():
    header = b"qoif" + struct.pack(">IIBB", 12_000, 12_000, 3, 0)
    with pytest.raises(InputError, match="max_pixels"):
        quantize(header + bytes(50), max_pixels=1_000_000)


@pytest.mark.parametrize(("alpha", "expected"), [(0, "#c81e1e"), (128, "#c81e1e80")])
def test_tga_without_declared_alpha_ignores_zero_padding(alpha, expected):
    data = bytearray(encode_image(make_solid_image((200, 30, 30, alpha)), "TGA"))
    data[17] &= 0xF0
    assert quantize(data).palette.hex == [expected]


def test_gif_needs_all_pixels_but_no_terminator():
    pixels = make_few_color_image(200, 40, 30)
    data = encode_image(pixels, "GIF")
    assert np.array_equal(quantize(data[:-2], 256).to_array(), quantize(data, 256).to_array())
    Path("a.gif").write_bytes(data[:-2])
    assert quantize_files("a.gif", in_place=True)[0].status in ("ok", "kept")
    for length in range(1, len(data) - 6):
        with pytest.raises(InputError):
            quantize(data[:length])


@pytest.mark.parametrize("side", [16, 48])
def test_ico_with_unpadded_mask_is_opaque(side):
    pixels = make_noise(side, side)
    header = struct.pack("<IIIHH24x", 40, side, 2 * side, 1, 24)
    bitmap = header + pixels[::-1, :, ::-1].tobytes() + bytes(side * (side + 7) // 8)
    data = struct.pack("<3H4B2H2I", 0, 1, 1, side, side, 0, 0, 1, 24, len(bitmap), 22) + bitmap
    assert np.array_equal(read_pixels(data), to_rgba(pixels))


@pytest.mark.parametrize("layout", ["raw", "lzw", "exif", "tiled"])
@pytest.mark.parametrize("suffix", [b"", b"appended data"])
def test_tiff_with_appended_data_is_not_replaced(layout, suffix):
    pixels, exif = make_few_color_image(5, 64, 64), Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = "2020:01:01 00:00:00"
    options = {"lzw": {"compression": "tiff_lzw"}, "exif": {"exif": exif}}.get(layout, {})
    is_tiled = layout == "tiled"
    data = (
        encode_tiff(pixels, tile=(16, 16)) if is_tiled else encode_image(pixels, "TIFF", **options)
    )
    Path("a.tif").write_bytes(data + suffix)
    (outcome,) = quantize_files("a.tif", in_place=True, colors=4)
    assert ("data after the end" in (outcome.error or "")) == bool(suffix)
    assert (Path("a.tif").read_bytes() == data + suffix) == bool(suffix)
