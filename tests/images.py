"""Generators, encoders and decoders for small test images."""

import base64
import io
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "samples"


def make_photo(width=150, height=100, name="coffee.jpg"):
    return np.asarray(Image.open(SAMPLES / name).resize((width, height)))


def make_noise(width, height, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def make_few_color_image(color_count, width=40, height=30, channels=3, seed=0):
    """Return an image in which each of `color_count` random colors occurs."""
    indices = np.random.default_rng(seed).permutation(width * height) % color_count
    colors = make_noise(color_count, 1, channels, seed)[0]
    if channels == 4:
        colors[:, 3] |= 1
    return colors[indices.reshape(height, width)]


def make_icon():
    """Return an RGBA image with transparent, semi-transparent and opaque pixels."""
    return np.asarray(Image.open(SAMPLES / "icon.png").resize((96, 96)))


def make_screenshot(width=500, height=400):
    """Return an RGBA screenshot: a photo on a solid background, with a noisy 40-pixel shadow."""
    y, x = np.mgrid[:height, :width]
    edge_distance = np.minimum.reduce([y, x, height - 1 - y, width - 1 - x])
    noise = np.tile(make_noise(50, height, 1)[..., 0] % 3, width // 50)
    image = np.zeros((height, width, 4), np.uint8)
    image[..., 3] = np.minimum(2 * edge_distance + noise, 255)
    image[40:-40, 40:-40] = (250, 250, 245, 255)
    image[60:160, 60:210, :3] = make_photo()
    return image


def make_solid_image(color, width=32, height=32):
    return np.full((height, width, len(color)), color, np.uint8)


def make_gray_ramp(width=256, height=64):
    return np.tile(np.linspace(0, 255, width).round().astype(np.uint8), (height, 1))


def encode_image(image, format="PNG", **settings):
    file = io.BytesIO()
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(file, format, **settings)
    return file.getvalue()


def write_image(path, image, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, **settings)
    return path


def open_image(source):
    return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source)


def to_rgba(source):
    """Convert an array, Pillow image, path or bytes to RGBA, with RGB zeroed where alpha is 0."""
    if isinstance(source, np.ndarray):
        source = Image.fromarray(source)
    pixels = np.array(
        (source if isinstance(source, Image.Image) else open_image(source)).convert("RGBA")
    )
    pixels[pixels[..., 3] == 0] = 0
    return pixels


def find_distinct_colors(pixels):
    return {tuple(color) for color in pixels.reshape(-1, pixels.shape[-1]).tolist()}


def read_timeline(source):
    """Return (RGBA pixels, duration in milliseconds) for each frame, as decoded by Pillow."""
    timeline = []
    for frame in ImageSequence.Iterator(open_image(source)):
        timeline.append((to_rgba(frame), frame.info.get("duration")))
    return timeline


_DECODING_SCRIPT = """async ([base64, type]) => {
    const decoder = new ImageDecoder({ data: Uint8Array.fromBase64(base64), type });
    await decoder.tracks.ready;
    const track = decoder.tracks.selectedTrack, frames = [];
    for (let frameIndex = 0; frameIndex < track.frameCount; frameIndex++) {
        const { image } = await decoder.decode({ frameIndex });
        const width = image.displayWidth, height = image.displayHeight;
        const context = new OffscreenCanvas(width, height).getContext("2d");
        context.drawImage(image, 0, 0);
        const pixels = new Uint8Array(context.getImageData(0, 0, width, height).data);
        frames.push([pixels.toBase64(), width, image.duration / 1000]);
    }
    return [frames, track.repetitionCount];
}"""


def decode_in_chromium(page, data, format):
    """Return the RGBA frames, their durations in milliseconds, and the repetition count."""
    arguments = [base64.b64encode(data).decode(), f"image/{format}"]
    items, repetition_count = page.evaluate(_DECODING_SCRIPT, arguments)
    frames = [
        np.frombuffer(base64.b64decode(pixels), np.uint8).reshape(-1, width, 4)
        for pixels, width, _ in items
    ]
    return frames, [duration for _, _, duration in items], repetition_count


def encode_animation(frames, format="PNG", duration=50, **settings):
    first_frame, *other_frames = map(Image.fromarray, frames)
    if format == "WEBP":
        settings = {"lossless": True, "kmin": 0, "kmax": 1, **settings}
    return encode_image(
        first_frame,
        format,
        save_all=True,
        append_images=other_frames,
        duration=duration,
        **settings,
    )


def build_png_chunk(chunk_type, data=b""):
    checksum = zlib.crc32(chunk_type + data)
    return struct.pack(">I", len(data)) + chunk_type + data + struct.pack(">I", checksum)


def build_raw_png(width, bit_depth, color_type, rows, *chunks, height=None):
    """Build a PNG from unfiltered `rows`, for bit depths and chunks that Pillow cannot write."""
    header = struct.pack(">IIBBBBB", width, height or len(rows), bit_depth, color_type, 0, 0, 0)
    idat_chunk = build_png_chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    parts = [build_png_chunk(b"IHDR", header), *chunks, idat_chunk, build_png_chunk(b"IEND")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def parse_png_chunks(data):
    chunks, offset = {}, 8
    while offset < len(data):
        length, chunk_type = struct.unpack_from(">I4s", data, offset)
        chunks[chunk_type] = data[offset + 8 : offset + 8 + length]
        offset += 12 + length
    return chunks
