"""One reader per input format: it parses the headers and returns a function to load the pixels."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, NamedTuple

from PIL import Image

from quantize.engine.prepare import map_frames
from quantize.errors import InputError
from quantize.formats.chunks import has_valid_checksums
from quantize.formats.reading.canvas import Animation, composite_frames
from quantize.formats.reading.decode import (
    DecodedImage,
    apply_orientation,
    build_damaged_file_error,
    convert_table,
    decode_image,
    get_orientation,
    translate_decoder_errors,
)
from quantize.formats.reading.heif import record_heic_cicp
from quantize.formats.reading.indexed import (
    build_still_index_raster,
    composite_indices,
    read_color_table,
    read_indices,
)
from quantize.formats.reading.input_formats import (
    MINOR_FORMAT_SIGNATURES,
    InputFormat,
    detect_format,
    open_image,
)
from quantize.formats.reading.png import decode_png
from quantize.model.raster import Frame, Raster, Tags, build_raster, check_pixel_count

# The limit for a subframe larger than its canvas, which is decoded in full before it is clipped.
_MAX_OVERSIZED_SUBFRAME_PIXELS = 1 << 24
_PNG_BIT_DEPTH_OFFSET = 24


class FileInfo(NamedTuple):
    """The properties of an image file that its headers give."""

    format: InputFormat
    width: int
    height: int
    load_page: Callable[[int], Raster]
    """Load the page with this zero-based index. An animation is one page."""
    frame_count: int = 1
    page_count: int = 1
    extra_content: str | None = None
    """A description of any data in the file that `load_page` does not return."""
    has_high_bit_depth: bool = False
    """Whether a PNG or TIFF has samples of more than 8 bits."""
    main_page_index: int | None = None
    """The page that the file marks as its primary image."""


class _ReadRequest(NamedTuple):
    file: IO[bytes]
    format: InputFormat
    page_index: int | None
    min_size: tuple[int, int] | None


def parse_file_info(
    file: IO[bytes], page_index: int | None = None, min_size: tuple[int, int] | None = None
) -> FileInfo:
    """Parse the headers of `file`. The width and height are those of page `page_index`.

    If `min_size` is given, a JPEG may load at a reduced scale that is at least that size.
    """
    input_format = detect_format(file)
    return _READERS[input_format.name](_ReadRequest(file, input_format, page_index, min_size))


def _read_single_image(request: _ReadRequest) -> FileInfo:
    image = open_image(request.file, request.format)
    return FileInfo(request.format, *image.size, lambda _: read_still(image))


def _read_minor_format(request: _ReadRequest) -> FileInfo:
    from quantize.formats.reading.minor_formats import read_size

    size = read_size(request.file.read())
    return FileInfo(
        request.format, *size, lambda _: read_still(open_image(request.file, request.format))
    )


def _read_jpeg(request: _ReadRequest) -> FileInfo:
    image = open_image(request.file, request.format)
    width, height = image.size

    def load_page(_: int) -> Raster:
        if request.min_size:
            with translate_decoder_errors():
                image.draft(None, request.min_size)
        try:
            return read_still(image).with_source(downscale_factor=width / image.width)
        except InputError:
            from quantize.formats.reading.jpeg import open_unterminated_jpeg

            request.file.seek(0)
            if complete_image := open_unterminated_jpeg(request.file.read()):
                return read_still(complete_image)
            raise

    return FileInfo(request.format, width, height, load_page)


def _read_png(request: _ReadRequest) -> FileInfo:
    data = request.file.read()
    image = open_image(io.BytesIO(data), request.format)
    if getattr(image, "n_frames", 1) > 1:
        from quantize.formats.reading.apng import parse_apng

        contents = _build_animation_contents(
            request.format, parse_apng(data), _decode_png_file, get_orientation(image)
        )
    else:
        contents = FileInfo(
            request.format, *image.size, lambda _: read_still(image, decode_png(image, data))
        )
    has_default_image = image.info.get("default_image")
    extra_content = "a default image" if has_default_image else None
    is_reusable = image.mode == "P" and get_orientation(image) == 1 and not has_default_image

    def load_page(page_index: int) -> Raster:
        if not has_valid_checksums(data):  # Pillow stops at the last row, before any checksum.
            raise build_damaged_file_error("checksum mismatch in the pixel data")
        return contents.load_page(page_index).with_source(indexed_png=data if is_reusable else None)

    return contents._replace(
        load_page=load_page,
        extra_content=extra_content,
        has_high_bit_depth=data[_PNG_BIT_DEPTH_OFFSET] == 16,
    )


def _decode_png_file(data: bytes) -> DecodedImage:
    return decode_png(open_image(io.BytesIO(data)), data)


def _read_gif(request: _ReadRequest) -> FileInfo:
    from quantize.formats.reading.gif import parse_gif

    return _build_animation_contents(
        request.format,
        parse_gif(request.file.read()),
        lambda data: decode_image(open_image(io.BytesIO(data), request.format)),
    )


def _read_webp_or_avif(request: _ReadRequest) -> FileInfo:
    image = open_image(request.file, request.format)
    frame_count = getattr(image, "n_frames", 1)

    def load_page(_: int) -> Raster:
        if frame_count > 1:
            return _load_pillow_animation(request.file, request.format)
        return read_still(image)

    return FileInfo(request.format, *image.size, load_page, frame_count)


def _read_heic(request: _ReadRequest) -> FileInfo:
    image = open_image(request.file, request.format)
    page_count = getattr(image, "n_frames", 1)
    primary_index = image.tell()
    if request.page_index is not None and request.page_index < page_count:
        with translate_decoder_errors():
            image.seek(request.page_index)
        record_heic_cicp(image)
    return FileInfo(
        request.format,
        *image.size,
        lambda _: read_still(image),
        page_count=page_count,
        main_page_index=primary_index,
    )


def _read_video(request: _ReadRequest) -> FileInfo:
    from quantize.formats.reading.video import read_video

    video = read_video(request.file.read())
    return FileInfo(request.format, video.width, video.height, lambda _: video, video.frame_count)


def read_still(image: Image.Image, decoded: DecodedImage | None = None) -> Raster:
    """Return the current frame of `image` as a raster. Pass `decoded` if it is already decoded."""
    decoded = decoded or decode_image(image)
    raster = build_raster([Frame(decoded.pixels)], decoded.tags).with_source(
        notes=decoded.notes,
        is_converted=decoded.is_converted,
        has_hidden_colors=partial(bool, decoded.has_hidden_colors),
        is_palette_encoded=image.format == "WEBP" or image.mode == "1",
    )
    if (table := read_color_table(image)) is None:
        return raster
    index_raster = build_still_index_raster(read_indices(image), get_orientation(image))
    return raster.with_source(
        table=convert_table(table, image), index_raster=index_raster, is_palette_encoded=True
    )


def _build_animation_contents(
    input_format: InputFormat,
    animation: Animation,
    decode_file: Callable[[bytes], DecodedImage],
    orientation: int = 1,
) -> FileInfo:
    """Describe a parsed GIF or APNG. `decode_file` decodes one `Subframe.build_file` result."""
    width, height, play_count, subframes = animation
    durations = tuple(subframe.duration for subframe in subframes)

    def load_page(_: int) -> Raster:
        largest_pixel_count = max(subframe.pixel_count for subframe in subframes)
        pixel_limit = max(width * height, _MAX_OVERSIZED_SUBFRAME_PIXELS)
        check_pixel_count(largest_pixel_count, 1, 1, pixel_limit)
        first_file = subframes[0].build_file()
        first_raster = read_still(open_subframe(first_file), decode_file(first_file))

        def has_hidden_colors() -> bool:
            # In a later, blended subframe, a transparent pixel only means "unchanged".
            return first_raster.source.has_hidden_colors() or any(
                decode_file(subframe.build_file()).has_hidden_colors
                for subframe in subframes[1:]
                if not subframe.is_blended
            )

        index_raster = None
        if (table := first_raster.source.table) is not None:
            iter_index_frames = partial(composite_indices, animation, open_subframe, table)
            index_raster = apply_animation_layout(Raster(0, 0, 0, iter_index_frames))
        raster = first_raster._replace(
            iter_frames=lambda: composite_frames(
                animation, lambda subframe: decode_file(subframe.build_file()).pixels
            ),
            tags=first_raster.tags._replace(play_count=play_count),
        ).with_source(index_raster=index_raster, has_hidden_colors=has_hidden_colors)
        return apply_animation_layout(raster)

    def open_subframe(file: bytes) -> Image.Image:
        return open_image(io.BytesIO(file), input_format)

    def apply_animation_layout(raster: Raster) -> Raster:
        """Return `raster` with the animation's size, timing and orientation."""
        size = (height, width) if orientation > 4 else (width, height)
        raster = raster._replace(
            width=size[0], height=size[1], frame_count=len(subframes), durations=durations
        )
        if orientation == 1:
            return raster
        return map_frames(raster, partial(apply_orientation, orientation=orientation))

    return FileInfo(input_format, width, height, load_page, len(subframes))


def _load_pillow_animation(file: IO[bytes], input_format: InputFormat) -> Raster:
    """Load an animation in a format whose Pillow decoder composites the frames correctly."""
    file.seek(0)
    data = file.read()
    first_image = open_image(io.BytesIO(data), input_format)
    frame_count = getattr(first_image, "n_frames", 1)

    def iter_decoded_frames() -> Iterator[tuple[DecodedImage, float]]:
        image = open_image(io.BytesIO(data), input_format)
        for frame_index in range(frame_count):
            with translate_decoder_errors():
                image.seek(frame_index)
            yield decode_image(image), image.info["duration"]

    def iter_frames() -> Iterator[Frame]:
        return (Frame(decoded.pixels, duration) for decoded, duration in iter_decoded_frames())

    def has_hidden_colors() -> bool:
        return any(decoded.has_hidden_colors for decoded, _ in iter_decoded_frames())

    raster = read_still(first_image).with_source(has_hidden_colors=has_hidden_colors)
    tags = Tags(play_count=first_image.info.get("loop", 0))
    return raster._replace(frame_count=frame_count, iter_frames=iter_frames, tags=tags)


def _read_tiff(request: _ReadRequest) -> FileInfo:
    from quantize.formats.reading import tiff

    # Each channel of a multi-channel page counts as a page of the result.
    planes = [
        (page, plane_index)
        for page in tiff.read_pages(request.file)
        for plane_index in range(page.plane_count)
    ]
    primary_indices = [index for index, (page, _) in enumerate(planes) if not page.is_auxiliary]
    main_index = primary_indices[0] if len(primary_indices) == 1 else None
    selected_index = (main_index or 0) if request.page_index is None else request.page_index
    selected_page, _ = planes[min(selected_index, len(planes) - 1)]

    def load_page(page_index: int) -> Raster:
        return read_still(tiff.read_page_image(request.file, *planes[page_index]))

    return FileInfo(
        request.format,
        *selected_page.size,
        load_page,
        page_count=len(planes),
        extra_content=selected_page.extra_content,
        has_high_bit_depth=selected_page.bit_depth > 8,
        main_page_index=main_index,
    )


_READERS: dict[str, Callable[[_ReadRequest], FileInfo]] = {
    "png": _read_png,
    "jpeg": _read_jpeg,
    "gif": _read_gif,
    "webp": _read_webp_or_avif,
    "tiff": _read_tiff,
    "bmp": _read_single_image,
    "pnm": _read_single_image,
    "avif": _read_webp_or_avif,
    "heic": _read_heic,
    "video": _read_video,
    **dict.fromkeys(MINOR_FORMAT_SIGNATURES, _read_minor_format),
}
