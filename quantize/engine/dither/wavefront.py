"""Error diffusion (Floyd and Steinberg, 1976), vectorized by wavefront scheduling.

A pixel depends on its left neighbor and on the rows above, so all pixels with the same x + 2y are
independent and form one vector step (the hyperplane method; Lamport, 1974). Steps are prepared in
blocks, as (steps, lanes) arrays, where a lane is one row of one image. The result equals that of a
sequential raster scan, so there are no seams.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from quantize.arrays import Floats, Mask, Uint8Array, iter_spans
from quantize.color.pixels import OPAQUE, Pixels
from quantize.color.spaces import ColorSpace
from quantize.engine.distinct import THREAD_SPAN_PIXELS, ExactLookup
from quantize.engine.fixed_palette.mixtures import MixtureTable
from quantize.model.methods import Kernel
from quantize.parallel import prefetch_items

# Long blocks waste lanes at their ends. Short ones make the prefetch thread contend for the GIL.
_BLOCK_STEPS = 48
_THREADED_BLOCK_STEPS = 128
# Kernels reach this many rows down, so each block also has this many rows above its first row.
_HALO_ROWS = 2
# An image beyond this aspect ratio has many short steps, so it is split into parallel segments.
_MAX_ASPECT_RATIO = 16
_SEGMENT_WIDTH = 512
_MAX_UNSEGMENTED_LENGTH = 4 * _SEGMENT_WIDTH
# Each segment starts this many pixels early, so that its error has built up at the boundary.
_SEGMENT_OVERLAP = 32
# In a single row or column, a 2-D kernel would lose the error sent off the line and shift the tone.
_LINE_KERNEL = Kernel(((1, 0, 1),), 1)

_IS_COLOR_CHANNEL = np.array([[True], [True], [True], [False]])


class Block(NamedTuple):
    """Consecutive wavefront steps and the rows that they cover. Arrays are (steps, lanes)."""

    steps: slice
    rows: slice
    """Includes the _HALO_ROWS, so it may start at a negative row."""
    image_count: int
    """The number of images, which is the number of lanes per row."""
    pixels: Pixels
    is_inside: Mask
    """False where a lane's position is outside the image."""
    exact_indices: Uint8Array
    """The index of the entry that equals the pixel. Valid only where `is_locked` is True."""
    is_locked: Mask
    """True where the pixel gets the index in `exact_indices`, regardless of incoming error."""
    hints: Floats | None
    """Per-pixel data for the search: a masking level or a sub-palette."""


ChooseEntries = Callable[[int, Floats], NDArray[np.integer]]
"""Maps (step in the block, (channels + 1, lanes) homogeneous target colors) to palette indices."""


class EntrySearch(Protocol):
    def start_block(self, block: Block) -> ChooseEntries:
        """Return the function that chooses entries for `block`. Blocks arrive in order."""


class DiffusionPlan(NamedTuple):
    """The parameters of error diffusion that do not depend on the image."""

    palette: Pixels
    space: ColorSpace
    has_alpha: bool
    kernel: Kernel
    strength: Floats
    """(channels,) fraction of the error that is diffused."""
    clamp: Floats | None
    """(channels,) limit on the magnitude of the diffused error."""
    is_lockable: Mask
    """(entries,) True if a pixel equal to the entry always maps to it and diffuses no error."""
    mixtures: MixtureTable | None = None
    """If set, the channels are not those of `space`, but the proportions of the entries."""
    subpalette_count: int = 1
    """If more than 1, each pixel's hint is the sub-palette that it must use."""

    def compute_points(self, colors: Pixels) -> Floats:
        """Return the (channels, n) values that are diffused for the (n,) `colors`."""
        if self.mixtures:
            return self.mixtures.compute_weights(colors)
        return self.space.to_points(colors, self.has_alpha)

    def compute_entry_points(self) -> Floats:
        if self.mixtures:
            return np.eye(len(self.palette), dtype=np.float32)
        return self.compute_points(self.palette)

    def compute_error_fractions(self, pixels: Pixels) -> Floats:
        """Return the fraction of the error of (..., n) `pixels` that a tap of weight 1 receives.

        The result broadcasts to (..., channels, n).
        """
        fractions: Floats = (self.strength / self.kernel.divisor).astype(np.float32)[:, None]
        if self.has_alpha:  # An opaque pixel diffuses no alpha error.
            fractions = fractions * ((pixels[..., None, :] < OPAQUE) | _IS_COLOR_CHANNEL)
        return fractions


def diffuse_error(
    images: Pixels, plan: DiffusionPlan, search: EntrySearch, hints: Uint8Array | None = None
) -> Uint8Array:
    """Return palette indices for (count, h, w) `images`.

    `hints` has the same shape as `images`, and is passed to `search` as `Block.hints`.
    """
    height, width = images.shape[1:]
    if 1 in (height, width):
        plan = plan._replace(kernel=_LINE_KERNEL)
    if width > 1 and not _needs_segments(height, width):
        return _diffuse_wavefront(images, plan, search, hints)
    if width >= height:
        return np.ascontiguousarray(_diffuse_in_segments(images, plan, search, hints))
    transposed_hints = None if hints is None else hints.swapaxes(1, 2)
    indices = _diffuse_in_segments(images.swapaxes(1, 2), plan, search, transposed_hints)
    return np.ascontiguousarray(indices.swapaxes(1, 2))


def is_thin(images: Pixels) -> bool:
    """Return True if `diffuse_error` treats `images` as lines or splits them into segments."""
    height, width = images.shape[1:]
    return 1 in (height, width) or _needs_segments(height, width)


def _needs_segments(height: int, width: int) -> bool:
    return max(height, width) > max(_MAX_ASPECT_RATIO * min(height, width), _MAX_UNSEGMENTED_LENGTH)


def _diffuse_wavefront(
    images: Pixels, plan: DiffusionPlan, search: EntrySearch, hints: Uint8Array | None
) -> Uint8Array:
    image_count = len(images)
    indices = np.empty(images.shape, np.uint8)
    entries = plan.compute_entry_points()
    history_steps = max(right + 2 * down for right, down, _ in plan.kernel.taps)
    history = np.zeros((history_steps, len(entries), 0), np.float32)
    history_first_lane = 0
    for block, points, fractions in _iter_blocks(np.ascontiguousarray(images), plan, hints):
        first_lane = block.rows.start * image_count
        errors = _allocate_errors(history, first_lane - history_first_lane, points.shape)
        block_indices = _diffuse_block(
            block, points, fractions, errors, entries, plan, search.start_block(block)
        )
        # A branchless select.
        block_indices += (block.exact_indices - block_indices) * block.is_locked
        _scatter_block(indices, block, block_indices)
        history = errors[-history_steps:]
        history_first_lane = first_lane
    return indices


def _diffuse_block(
    block: Block,
    points: Floats,
    fractions: Floats,
    errors: Floats,
    entries: Floats,
    plan: DiffusionPlan,
    choose_entries: ChooseEntries,
) -> Uint8Array:
    """Run the steps of `block`, and return its (steps, lanes) palette indices.

    `points` and `fractions` are (steps, channels, lanes), from `_iter_blocks`. `errors` comes from
    `_allocate_errors`; each step's outgoing error is written to it.
    """
    step_count, channel_count, lane_count = points.shape
    history_steps = len(errors) - step_count
    halo_lanes = _HALO_ROWS * block.image_count
    # With the channels concatenated, the row above is a constant offset, so each tap is one add.
    # Values that spill from one channel into the next land in the halo lanes.
    flat_errors = errors.reshape(len(errors), -1)
    flat_length = flat_errors.shape[1] - halo_lanes
    taps = []
    for right, down, tap_weight in plan.kernel.taps:
        first_step = history_steps - right - 2 * down
        first_lane = halo_lanes - down * block.image_count
        tap_errors = flat_errors[first_step:, first_lane : first_lane + flat_length]
        taps.append((tap_errors, np.float32(tap_weight) if tap_weight != 1 else None))
    homogeneous = np.ones((channel_count + 1, lane_count), np.float32)
    targets = homogeneous[:-1]
    flat_targets = targets.reshape(-1)[halo_lanes:]
    flat_points = points.reshape(step_count, -1)[:, halo_lanes:]
    clamp = None if plan.clamp is None else plan.clamp[:, None].repeat(lane_count, axis=1)
    indices = np.empty((step_count, lane_count), np.uint8)
    for step in range(step_count):
        total = flat_points[step]
        for tap_errors, weight in taps:
            incoming = tap_errors[step] if weight is None else tap_errors[step] * weight
            total = np.add(total, incoming, flat_targets)
        labels = choose_entries(step, homogeneous)
        indices[step] = labels
        error = errors[history_steps + step]
        np.subtract(targets, entries.take(labels, 1, error, "wrap"), error)
        if clamp is not None:
            np.maximum(np.minimum(error, clamp), -clamp, out=error)
        error *= fractions[step]
    return indices


def _allocate_errors(history: Floats, finished_lanes: int, shape: tuple[int, ...]) -> Floats:
    """Return an error buffer for a block of `shape` = (steps, channels, lanes), after `history`.

    `history` holds the errors of the previous block's last steps. It is copied to the start of the
    buffer, without its first `finished_lanes` lanes.
    """
    errors = np.empty((len(history) + shape[0], *shape[1:]), np.float32)
    active_history = history[:, :, max(finished_lanes, 0) :]
    errors[: len(history)] = 0
    errors[: len(history), :, : active_history.shape[2]] = active_history
    return errors


def _iter_blocks(
    images: Pixels, plan: DiffusionPlan, hints: Uint8Array | None
) -> Iterator[tuple[Block, Floats, Floats]]:
    """Yield each block with its (steps, channels, lanes) color points and error fractions."""
    image_count, height, width = images.shape
    exact_lookup = ExactLookup(plan.palette)
    # By sub-palette and entry: the index of that color in the sub-palette, or else -1.
    subpalettes = plan.palette.reshape(plan.subpalette_count, -1, 1)
    is_equal = subpalettes == plan.palette
    first_indices = np.arange(0, len(plan.palette), subpalettes.shape[1])[:, None]
    twin_indices = np.where(is_equal.any(axis=1), first_indices + is_equal.argmax(axis=1), -1)

    def prepare_block(steps: slice) -> tuple[Block, Floats, Floats]:
        first_row = max(0, (steps.start - width) // 2 + 1)
        rows = slice(first_row - _HALO_ROWS, min(height, (steps.stop + 1) // 2))
        ys = np.arange(rows.start, rows.stop, dtype=np.int32).repeat(image_count)
        xs = np.arange(steps.start, steps.stop, dtype=np.int32)[:, None] - 2 * ys
        is_inside = (xs.view(np.uint32) < width) & (ys >= 0)  # A negative x wraps to a large one.
        pixels = _gather_block(images, steps, rows)
        exact_indices, is_locked = exact_lookup.find_indices(pixels)
        block_hints = (
            None if hints is None else _gather_block(hints, steps, rows).astype(np.float32)
        )
        if plan.subpalette_count > 1 and block_hints is not None:
            twins = twin_indices[block_hints.astype(np.intp), exact_indices]
            exact_indices, is_locked = twins.astype(np.uint8), is_locked & (twins >= 0)
        if not plan.is_lockable.all():
            is_locked &= plan.is_lockable.take(exact_indices)
        points = plan.compute_points(pixels.reshape(-1)).reshape(-1, *pixels.shape)
        fractions = plan.compute_error_fractions(pixels)
        fractions = (is_inside & ~is_locked).astype(np.float32)[:, None] * fractions
        block = Block(
            steps, rows, image_count, pixels, is_inside, exact_indices, is_locked, block_hints
        )
        return block, np.ascontiguousarray(points.swapaxes(0, 1)), fractions

    # A step is too short to split among threads, so a second thread prepares the next block.
    step_count = width + 2 * height - 2
    if images.size > THREAD_SPAN_PIXELS:
        blocks = map(prepare_block, iter_spans(step_count, _THREADED_BLOCK_STEPS))
        return prefetch_items(blocks, lookahead=2)  # Blocks vary in size.
    return map(prepare_block, iter_spans(step_count, _BLOCK_STEPS))


def _get_sheared_view(images: NDArray[Any], steps: slice, rows: slice) -> NDArray[Any]:
    """Return a block's (rows, images, steps) view of contiguous `images`, without the halo rows.

    Row y at step t is the pixel at x = t - 2y. Positions beyond either end of a row alias
    neighboring rows, and never lie outside the array.
    """
    image_count, height, width = images.shape
    item_size = images.itemsize
    shape = (height, image_count, width + 2 * height - 2)
    strides = ((width - 2) * item_size, height * width * item_size, item_size)
    view = np.lib.stride_tricks.as_strided(images, shape, strides)
    return view[rows.start + _HALO_ROWS : rows.stop, :, steps]


def _gather_block(images: NDArray[Any], steps: slice, rows: slice) -> NDArray[Any]:
    """Copy a block of `images` to a (steps, lanes) array, with zeros in the halo lanes."""
    # Copying along the rows and then transposing the small copy has better cache locality.
    view = _get_sheared_view(images, steps, rows)
    lanes = np.zeros((len(view) + _HALO_ROWS, *view.shape[1:]), images.dtype)
    lanes[_HALO_ROWS:] = view
    return np.ascontiguousarray(lanes.reshape(-1, lanes.shape[2]).T)


def _scatter_block(indices: Uint8Array, block: Block, block_indices: Uint8Array) -> None:
    """Copy the (steps, lanes) `block_indices` to their pixels in the (count, h, w) `indices`."""
    view = _get_sheared_view(indices, block.steps, block.rows)
    halo_lanes = _HALO_ROWS * block.image_count
    values = block_indices.T[halo_lanes:].reshape(view.shape)
    is_inside = block.is_inside.T[halo_lanes:].reshape(view.shape)
    # Only the first and last rows of a block can extend outside the image and need the mask.
    edge_rows = len(block_indices) // 2 + 1
    view[edge_rows:-edge_rows] = values[edge_rows:-edge_rows]
    for rows in (slice(None, edge_rows), slice(-edge_rows, None)):
        np.copyto(view[rows], values[rows], where=is_inside[rows])


def _diffuse_in_segments(
    images: Pixels, plan: DiffusionPlan, search: EntrySearch, hints: Uint8Array | None
) -> Uint8Array:
    """Diffuse wide `images` as a batch of overlapping segments, and join the results."""
    image_count, height, width = images.shape
    segment_width = min(max(_SEGMENT_WIDTH, 2 * height), width)
    segment_starts = np.arange(0, width, segment_width)
    columns = segment_starts[:, None] + np.arange(-_SEGMENT_OVERLAP, segment_width)

    def split_segments(array: NDArray[Any]) -> NDArray[Any]:
        segments = array.take(columns, axis=2, mode="clip").swapaxes(1, 2)
        return np.ascontiguousarray(segments).reshape(-1, height, _SEGMENT_OVERLAP + segment_width)

    indices = _diffuse_wavefront(
        split_segments(images), plan, search, None if hints is None else split_segments(hints)
    )
    segments = indices[:, :, _SEGMENT_OVERLAP:].reshape(image_count, -1, height, segment_width)
    return segments.swapaxes(1, 2).reshape(image_count, height, -1)[:, :, :width]
