"""Reading TIFF pages. The float and multi-channel ones that Pillow cannot open use tifffile."""

from __future__ import annotations

import io
import operator
import re
import struct
from numbers import Real
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag

from quantize.errors import InputError, build_missing_extra_error
from quantize.formats.pillow_internals import open_with_plugin
from quantize.formats.reading.arrays import check_samples, to_uint8
from quantize.formats.reading.decode import build_damaged_file_error, translate_decoder_errors

# Values of PhotometricInterpretation.
_WHITE_IS_ZERO = 0
_BLACK_IS_ZERO = 1
_RGB = 2
_LAB = 8
# Values of ExtraSamples.
_PREMULTIPLIED_ALPHA = 1
_STRAIGHT_ALPHA = 2

_MAX_CHANNEL_COUNT = 0xFFFF  # SamplesPerPixel is a 16-bit field.
_MODES_BY_CHANNEL_COUNT = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_UNSUPPORTED_COMPRESSIONS = {
    34712: "JPEG 2000",
    34887: "LERC",
    50001: "WebP",
    50002: "JPEG XL",
    52546: "JPEG XL",
}
_IMAGE_DEPTH_TAG = 32997
_SUB_IFDS_TAG = 330
_MAX_SUB_IFD_COUNT = 16
_SIGNED_FORMAT = 2  # Of SampleFormat.
_EXTRA_CONTENT_BY_TAG = {
    _SUB_IFDS_TAG: "additional images",
    33629: "additional slices",  # MetaMorph STK.
    34735: "map coordinates",  # GeoTIFF.
    37724: "layers",  # Photoshop.
}
# These tags, and the description that tifffile adds, describe a file that a rewrite supersedes.
_WRITER_TAGS = (Tag.Software, Tag.DateTime, Tag.HostComputer)
_FIRST_PRIVATE_TAG = 32768
# A rewrite applies the profile, and removes camera metadata on purpose.
_KNOWN_PRIVATE_TAGS = (
    Tag.InterColorProfile,
    Tag.ExifOffset,
    Tag.GPSInfo,
    Tag.IPTCNAA,
    _IMAGE_DEPTH_TAG,
)
_EXTENT_TAGS = ((Tag.StripOffsets, Tag.StripByteCounts), (Tag.TileOffsets, Tag.TileByteCounts))
_METADATA_DIRECTORY_PATHS = ((Tag.GPSInfo,), (Tag.ExifOffset, Tag.ExifInteroperabilityOffset))
_SHAPE_PATTERN = r'\{"shape": [^"]*\}$'
_INCHES_PER_UNIT = {2: 1, 3: 1 / 2.54}  # By ResolutionUnit.


class Page(NamedTuple):
    """An image file directory (IFD)."""

    page_index: int
    tags: dict[int, Any]
    subdirectory_offset: int = 0
    """Set for a SubIFD, which is outside the chain of pages."""

    def get_tag(self, tag: int, default: Any = None, expected_type: type = int) -> Any:
        """Return the value of `tag`. A damaged file can store any type, so it is checked."""
        value = self.tags.get(tag, default)
        if not isinstance(value, expected_type):
            raise _build_tag_error(tag)
        return value

    def get_integers(self, tag: int, default: int) -> tuple[int, ...]:
        """Return the values of a `tag` that holds one or more integers."""
        values = self.tags.get(tag, (default,))
        if not isinstance(values, tuple | bytes) or {type(value) for value in values} != {int}:
            raise _build_tag_error(tag)
        return tuple(values)

    @property
    def size(self) -> tuple[int, int]:
        return self.get_tag(Tag.ImageWidth), self.get_tag(Tag.ImageLength)

    @property
    def photometric(self) -> int:
        return int(self.get_tag(Tag.PhotometricInterpretation, _BLACK_IS_ZERO))

    @property
    def bit_depth(self) -> int:
        return max(self.get_integers(Tag.BitsPerSample, 1))

    @property
    def is_signed(self) -> bool:
        return _SIGNED_FORMAT in self.get_integers(Tag.SampleFormat, 1)

    @property
    def extra_content(self) -> str | None:
        """A description of any data that the page holds besides its image."""
        description = str(self.tags.get(Tag.ImageDescription, ""))
        if self.get_tag(_IMAGE_DEPTH_TAG, 1) > 1 or re.search(r'"truncated":\s*true', description):
            return "additional slices"
        names = [name for tag, name in _EXTRA_CONTENT_BY_TAG.items() if tag in self.tags]
        if self.is_signed:
            names.append("signed samples")
        if self.tags.get(Tag.Orientation, 1) != 1:
            names.append("an orientation tag")
        if any(
            isinstance(value, str) and value.strip("\0 ") and not re.match(_SHAPE_PATTERN, value)
            for tag, value in self.tags.items()
            if tag not in _WRITER_TAGS
        ):
            names.append("text tags")
        if any(tag >= _FIRST_PRIVATE_TAG and tag not in _KNOWN_PRIVATE_TAGS for tag in self.tags):
            names.append("private tags")
        return names[0] if names else None

    @property
    def is_auxiliary(self) -> bool:
        """Whether the page is a reduced-resolution image or a transparency mask."""
        return bool(self.get_tag(Tag.NewSubfileType, 0) & 5 or self.tags.get(Tag.SubfileType) == 2)

    @property
    def plane_count(self) -> int:
        """1 if the channels form one image; otherwise each channel is a separate gray plane."""
        channel_count: int = self.get_tag(Tag.SamplesPerPixel, 1)
        if channel_count > _MAX_CHANNEL_COUNT:
            raise _build_tag_error(Tag.SamplesPerPixel)
        return channel_count if self.photometric <= _BLACK_IS_ZERO and channel_count > 3 else 1


def _build_tag_error(tag: int) -> InputError:
    return build_damaged_file_error(f"TIFF tag {tag:d} is missing or invalid")


def _read_header(file: IO[bytes]) -> TiffImagePlugin.ImageFileDirectory_v2:
    file.seek(0)
    header = file.read(8)
    if b"+" in header[2:4]:  # BigTIFF has a 16-byte header.
        header += file.read(8)
    return TiffImagePlugin.ImageFileDirectory_v2(header)


def _read_directory(file: IO[bytes], offset: int) -> tuple[dict[int, Any], int]:
    """Return the tags of the directory at `offset`, and the offset of the next directory."""
    with translate_decoder_errors():
        directory = _read_header(file)
        file.seek(offset)
        directory.load(file)
        return dict(directory), directory.next


class _TrackingReader(io.BytesIO):
    max_offset = 0

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self.max_offset = max(self.max_offset, self.tell())
        return data


def find_data_end(data: bytes) -> int:
    """Return the offset after the last directory, tag value, strip or tile."""
    file, end = _TrackingReader(data), 0
    for page in read_pages(file):
        for offsets_tag, lengths_tag in _EXTENT_TAGS:
            offsets, lengths = page.get_integers(offsets_tag, 0), page.get_integers(lengths_tag, 0)
            end = max(end, *map(operator.add, offsets, lengths))
        for path in _METADATA_DIRECTORY_PATHS:
            tags = page.tags
            for tag in path:
                tags = _read_directory(file, tags[tag])[0] if tag in tags else {}
    return max(end, file.max_offset)


def read_pages(file: IO[bytes]) -> list[Page]:
    """Parse the directories of `file` without decoding pixels."""
    tags_by_offset: dict[int, dict[int, Any]] = {}
    with translate_decoder_errors():
        offset = _read_header(file).next
    while offset and offset not in tags_by_offset:
        tags_by_offset[offset], offset = _read_directory(file, offset)
    pages = [Page(index, tags) for index, tags in enumerate(tags_by_offset.values())]
    if not pages:
        raise build_damaged_file_error("the TIFF has no pages")
    if all(page.is_auxiliary for page in pages) and _SUB_IFDS_TAG in pages[0].tags:
        # A thumbnail may come first, with the picture in a subdirectory.
        offsets = pages[0].tags[_SUB_IFDS_TAG]
        for offset in [offsets] if isinstance(offsets, int) else offsets[:_MAX_SUB_IFD_COUNT]:
            pages.append(Page(0, _read_directory(file, offset)[0], offset))
    description = str(pages[0].tags.get(Tag.ImageDescription))
    stack = re.match(r"ImageJ=.*\nimages=(\d{1,20})", description)
    if stack and int(stack[1]) > len(pages):
        raise InputError(f"an ImageJ stack of {stack[1]} slices in one page is not supported")
    return pages


def read_page_image(file: IO[bytes], page: Page, plane_index: int) -> Image.Image:
    """Return one plane of `page`, with the profile, orientation and dpi for `decode_image`."""
    if compression := _UNSUPPORTED_COMPRESSIONS.get(page.tags.get(Tag.Compression, 1)):
        raise InputError(f"TIFF with {compression} compression is not supported")
    if page.subdirectory_offset:
        file = _set_first_directory(file, page.subdirectory_offset)
    image = _open_with_pillow(file, page) if page.plane_count == 1 else None
    orientation = page.tags.get(Tag.Orientation, 1)
    # Pillow transposes the pixels of such a page, but not its resolution.
    is_transposed = image is not None and orientation in (5, 6, 7, 8)
    if image is None:
        image = _build_image(_read_samples(file, page), page, plane_index)
        image.info["bit_depth"] = page.bit_depth
        image.info["icc_profile"] = page.tags.get(Tag.InterColorProfile)
        with translate_decoder_errors():
            exif = Image.Exif()
            exif[Tag.Orientation] = orientation
            image.info["exif"] = exif.tobytes()
    elif page.is_signed and page.bit_depth <= 16 and image.mode in ("L", "I"):
        image = _shift_signed_image(image, page.bit_depth)
    # An unknown unit gives 0 dpi, which `decode_image` ignores.
    inches_per_unit = _INCHES_PER_UNIT.get(page.tags.get(Tag.ResolutionUnit, 2), np.inf)
    dpi = [
        page.get_tag(tag, 0, Real) / inches_per_unit for tag in (Tag.XResolution, Tag.YResolution)
    ]
    image.info["dpi"] = dpi[::-1] if is_transposed else dpi
    return image


def _set_first_directory(file: IO[bytes], offset: int) -> IO[bytes]:
    """Return a copy of `file` whose first page is the directory at `offset`."""
    file.seek(0)
    data = bytearray(file.read())
    layout, position = ("Q", 8) if b"+" in data[2:4] else ("I", 4)
    struct.pack_into(("<" if data[:2] == b"II" else ">") + layout, data, position, offset)
    return io.BytesIO(data)


def _shift_signed_samples(samples: NDArray[Any]) -> NDArray[Any]:
    """Return signed 8-bit or 16-bit `samples` as unsigned ones, in the same order."""
    offset = -np.iinfo(samples.dtype).min if samples.min() < 0 else 0
    return (samples.astype(np.int32) + offset).astype(f"u{samples.itemsize}")


def _shift_signed_image(image: Image.Image, bit_depth: int) -> Image.Image:
    with translate_decoder_errors():
        samples = np.asarray(image)
    shifted = Image.fromarray(_shift_signed_samples(samples.astype(f"i{-(-bit_depth // 8)}")))
    shifted.info = {**image.info, "bit_depth": bit_depth}
    return shifted


def _open_with_pillow(file: IO[bytes], page: Page) -> Image.Image | None:
    """Return the image of `page`, or None if Pillow has no mode for it."""
    file.seek(0)
    with translate_decoder_errors():
        try:
            image = open_with_plugin(file, "Tiff")
            image.seek(page.page_index)
        except SyntaxError:
            return None
    return image


def _read_samples(file: IO[bytes], page: Page) -> NDArray[Any]:
    """Decode `page` with tifffile into (h, w, channels) samples."""
    if page.photometric not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _LAB):
        raise InputError(
            "this TIFF sample layout, such as CMYK with alpha, is not supported; save it as RGB"
        )
    try:
        import tifffile  # noqa: F401
    except ImportError:
        raise build_missing_extra_error("this TIFF sample layout", "tiff", "tifffile") from None
    import imageio.v3 as imageio

    file.seek(0)
    all_series: Any = ...
    try:
        with translate_decoder_errors():
            samples = imageio.imread(
                file, plugin="tifffile", index=all_series, page=page.page_index
            )
    except InputError as error:
        if "imagecodecs" in str(error):
            raise InputError(f"this TIFF needs a codec: {error.__cause__}") from error
        raise
    is_planar = samples.ndim == 3 and page.tags.get(Tag.PlanarConfiguration) == 2
    return np.atleast_3d(np.moveaxis(samples, 0, 2) if is_planar else samples)


def _build_image(samples: NDArray[Any], page: Page, plane_index: int) -> Image.Image:
    """Return one plane of the (h, w, channels) `samples` as an 8-bit image."""
    shape_error = build_damaged_file_error(f"unexpected TIFF sample shape {samples.shape}")
    if samples.ndim != 3 or not samples.size or samples.shape[:2] != page.size[::-1]:
        raise shape_error
    if page.photometric == _LAB and samples.dtype == np.uint16:
        if samples.shape[2] < 3:
            raise shape_error
        return Image.frombytes("LAB", page.size, (samples[..., :3] >> 8).astype("u1").tobytes())
    extra_sample = page.get_integers(Tag.ExtraSamples, 0)[0]
    has_alpha = page.plane_count == 1 and extra_sample in (_PREMULTIPLIED_ALPHA, _STRAIGHT_ALPHA)
    if page.plane_count > 1:
        channel_count = 1
    elif page.photometric == _RGB:
        channel_count = 3 + has_alpha
    else:
        channel_count = samples.shape[2]
    samples = samples[..., plane_index : plane_index + channel_count]
    if samples.shape[2] not in _MODES_BY_CHANNEL_COUNT:
        raise shape_error
    if samples.dtype.kind == "i" and samples.itemsize <= 2:
        samples = _shift_signed_samples(samples)
    check_samples(samples)
    levels = to_uint8(samples)
    if page.photometric == _WHITE_IS_ZERO:
        levels[..., : channel_count - has_alpha] ^= 255
    if channel_count == 2 and not has_alpha:  # Two data channels are mapped to red and green.
        levels = np.pad(levels, ((0, 0), (0, 0), (0, 1)))
    mode = _MODES_BY_CHANNEL_COUNT[levels.shape[2]]
    if extra_sample == _PREMULTIPLIED_ALPHA:
        mode = mode.replace("A", "a")
    return Image.frombytes(mode, page.size, levels.tobytes())
