"""Input images (Raster) and output images (IndexedImage). A still is a one-frame animation."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from quantize.arrays import Floats, Uint8Array
from quantize.color.pixels import Pixels
from quantize.errors import InputError, Message
from quantize.model.lzw import CodedFrame

MAX_FRAMES = 50_000
MAX_PLAY_COUNT = 0xFFFF
MIN_FRAME_DELAY_MS = 10
"""Browsers replace a frame duration of at most this by DEFAULT_FRAME_DELAY_MS."""
DEFAULT_FRAME_DELAY_MS = 100


class Frame(NamedTuple):
    pixels: Pixels
    """(h, w), contiguous, and never modified."""
    duration: float = 0
    """Milliseconds."""


class PreservedChunks(NamedTuple):
    """The metadata of a file that is replaced: whole PNG or GIF chunks, or a WebP's chunk data."""

    leading: bytes
    """Before the pixel data. In a WebP, the profile."""
    trailing: bytes
    """After the pixel data. In a WebP, the EXIF block."""
    background: tuple[int, ...] | None = None
    """A PNG's bKGD as RGB, since an indexed file stores it as an index."""


class Tags(NamedTuple):
    """All the metadata that reaches an output."""

    dpi: tuple[float, float] | None = None
    gamma: float | None = None
    chromaticity: tuple[float, ...] | None = None
    play_count: int = 0
    """How often an animation plays; 0 is forever."""
    name: str = ""
    """The identifier of the image in a C header."""
    bits: str | None = None
    """The `bits` option, with which a C header also has the palette as 16-bit words."""
    preserved_chunks: PreservedChunks | None = None
    """Set only for a file that is replaced."""


class SourceInfo(NamedTuple):
    """Where a raster came from, and how its pixels differ from the stored ones."""

    is_video: bool = False
    default_format: str | None = None
    """The output format of an animation when none is requested."""
    file_size: int | None = None
    """In bytes. None for an array or a Pillow image."""
    table: Uint8Array | None = None
    """(n, 4) RGBA: the color table of an indexed input."""
    index_raster: "Raster | None" = None
    """The indices of an indexed input as OPAQUE | index, before any option was applied."""
    indexed_png: bytes | None = None
    """The input file, if it is an indexed PNG."""
    is_color_rows: bool = False
    """Whether the input was an (n, channels) array, which becomes one row of pixels."""
    is_palette_encoded: bool = False
    """Whether the file is stored as a quantizer's output is: indexed, 1-bit or WebP."""
    is_altered: bool = False
    """Whether an option has changed the pixels since they were read."""
    is_converted: bool = False
    """Whether reading reduced the sample depth or applied a color conversion."""
    has_hidden_colors: Callable[[], bool] = lambda: False
    """Return True if reading erased RGB values under alpha 0."""
    downscale_factor: float = 1
    """Stored width over decoded width."""
    notes: tuple[str, ...] = ()


class Raster(NamedTuple):
    width: int
    height: int
    frame_count: int
    iter_frames: Callable[[], Iterator[Frame]]
    """Each call starts at the first frame. An animation is decoded again, to bound memory."""
    tags: Tags = Tags()
    durations: tuple[float, ...] = ()
    """Milliseconds for every frame, if they are known without decoding."""
    iter_scaled_frames: Callable[[Sequence[int], tuple[int, int]], Iterator[Pixels]] | None = None
    """Yield the frames at ascending indices in a (width, height), if the decoder can scale."""
    weights: Floats | None = None
    """(h, w) at any scale: the importance of each pixel to the palette."""
    source: SourceInfo = SourceInfo()
    resamples_nearest: bool = False
    """Whether resizing must add no color."""

    @property
    def pixel_count(self) -> int:
        """Pixels in all frames."""
        return self.width * self.height * self.frame_count

    def sample_frame_indices(self, count: int) -> list[int]:
        """Return the first and the last index, and others evenly between, up to `count` in all."""
        step_count = max(1, min(count, self.frame_count) - 1)
        return sorted(
            {step * (self.frame_count - 1) // step_count for step in range(step_count + 1)}
        )

    def sample_frames(self, count: int) -> list[Frame]:
        return list(self.iter_selected_frames(self.sample_frame_indices(count)))

    def iter_selected_frames(self, indices: Sequence[int]) -> Iterator[Frame]:
        """Yield the frames at the ascending `indices`, without decoding the others if possible."""
        if self.iter_scaled_frames:
            frames = self.iter_scaled_frames(indices, (self.width, self.height))
            return map(Frame, frames, (self.durations[index] for index in indices))
        selected, source = set(indices), islice(self.iter_frames(), indices[-1] + 1)
        return (frame for index, frame in enumerate(source) if index in selected)

    def with_source(self, **changes: Any) -> "Raster":
        """Return a copy with these fields of `source` replaced."""
        return self._replace(source=self.source._replace(**changes))

    def __reduce__(self) -> "tuple[type[Raster], tuple[object, ...]]":
        """Evaluate the closures, so that a result can be returned from another process."""
        frames = list(self.iter_frames())
        raster = self._replace(iter_frames=partial(iter, frames), iter_scaled_frames=None)
        has_hidden_colors = partial(bool, self.source.has_hidden_colors())
        return Raster, tuple(raster.with_source(has_hidden_colors=has_hidden_colors))


def build_raster(frames: list[Frame], tags: Tags | None = None) -> Raster:
    """Return a raster of frames that are in memory."""
    height, width = frames[0].pixels.shape
    return Raster(width, height, len(frames), lambda: iter(frames), tags or Tags())


class IndexedImage(NamedTuple):
    frames: Sequence[Uint8Array]
    """(h, w) indices into `table`."""
    durations: list[float]
    table: Uint8Array
    """(n, 4) RGBA."""
    tags: Tags = Tags()
    uses_paeth: bool = False
    """Whether the indices were chosen for PNG's Paeth filter."""
    is_sealed: bool = False
    """Whether the table is the user's, so that a writer must not add to it."""
    codes: tuple[int, ...] = ()
    device_rgba: Uint8Array | None = None
    """Both as in ColorTable."""
    coded_frames: Sequence[CodedFrame | None] = ()
    """For each frame, the LZW codes that were chosen with its indices, if any."""

    @property
    def transparent_index(self) -> int | None:
        """The index of the first fully transparent entry."""
        alphas = self.table[:, 3].tolist()
        return alphas.index(0) if 0 in alphas else None


def check_frame_count(frame_count: int) -> None:
    if frame_count > MAX_FRAMES:
        raise InputError(f"it is over the limit of {MAX_FRAMES:,} frames")


def check_pixel_count(
    width: int, height: int, frame_count: int, max_pixels: int, is_resizable: bool = False
) -> None:
    """Raise InputError over the limits. With `is_resizable`, options could reduce the count."""
    check_frame_count(frame_count)
    if width * height * frame_count > max_pixels:
        size = f"{width}x{height}" + (f" in {frame_count} frames" if frame_count > 1 else "")
        advice = Message("use `resize`, `fps` or `trim`, or " if is_resizable else "")
        template = "{} is over the limit of {:,} pixels; {}see `max_pixels`"
        raise InputError(Message(template, size, max_pixels, advice))
