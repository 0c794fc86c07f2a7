"""Rate-distortion LZW: each pixel takes the index of least error plus the cost of a new code.

An index costs a code only if it ends the coder's current string. Each strip of each frame is a
lane with its own dictionary. A frame runs one pixel behind the previous one, whose result is its
canvas, so one vector step serves every lane. The codes are a by-product.
"""

from __future__ import annotations

from enum import IntFlag
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.typing import NDArray

from quantize.arrays import Floats, Labels, Mask, Uint8Array, iter_spans, multiply_matrices
from quantize.engine import tuning
from quantize.model.lzw import FIRST_STRING_CODE, MAX_CODE_COUNT, SKIP_CODE, Codes
from quantize.model.params import LzwParams

TARGET_SCALE = 64
"""The stored value of 1 in a target's coordinates."""
WEIGHT_SCALE = 2048
"""The stored value of a weight of 1."""

_MAX_BLOCK_STEPS = 64
# Slots from one node's row of children to the next. The rows overlap, as in a double-array trie.
_NODE_STRIDE = 16
# Outweighs any error, in units of a code's cost.
_FORCING_COST = 1e6
# The weight of a locked pixel, in units of a code's cost, at which an error of one level decides.
_LOCKED_WEIGHT = 8


class PixelFlag(IntFlag):
    STILL = 1
    """It keeps the index that it had in the previous frame."""
    LOCKED = 2
    """Its color is an entry that it must get."""
    TRANSPARENT = 4
    REDRAWN = 8
    """The canvas cannot show through it."""


class ScanPlan(NamedTuple):
    entries: Floats
    """(3, entries) the palette's coordinates."""
    is_opaque: Mask
    """(entries,) False for the entries that no visible pixel may take."""
    transparent_index: int | None
    params: LzwParams


class ScanInput:
    """The pixels of consecutive frames, in strips of equal length."""

    def __init__(self, frame_count: int, height: int, width: int, strip_rows: int) -> None:
        self.shape = frame_count, height, width
        self.strip_count = -(-height // strip_rows)
        self.strip_length = strip_rows * width
        self.step_count = self.strip_length + frame_count - 1
        padded_shape = frame_count, self.strip_count * self.strip_length
        self.targets = np.zeros((*padded_shape, 4), np.int16)
        """(frames, pixels, 4): three coordinates and a weight, in fixed point."""
        self.flags = np.zeros(padded_shape, np.uint8)

    def store_targets(self, frame_index: int, span: slice, points: Floats, weights: Floats) -> None:
        """Store (3, n) `points` and (n,) `weights` for the pixels in `span`."""
        for axis, values in enumerate((*(TARGET_SCALE * points), WEIGHT_SCALE * weights)):
            self.targets[frame_index, span, axis] = values

    def get_sheared_view(self, values: NDArray[Any]) -> NDArray[Any]:
        """View contiguous (frames, pixels) `values` as (steps, frames, strips).

        A step outside a strip aliases a neighboring strip, and never lies outside the array.
        """
        frame_stride, stride = values.strides
        strides = stride, frame_stride - stride, self.strip_length * stride
        return as_strided(values, (self.step_count, len(values), self.strip_count), strides)


class ScanResult(NamedTuple):
    indices: Uint8Array
    """(frames, h, w) what each frame shows."""
    codes: list[list[Codes]]
    """For each frame, the sequences between clear codes."""


class _Block(NamedTuple):
    """The inputs of consecutive steps. Arrays are (steps, lanes) or (steps, lanes, 4)."""

    points: Floats
    """(steps, 2, lanes, 4) the weighted color to match and the color that the error is relative
    to, both homogeneous, with the error from the row above."""
    gains: Floats
    """The factors with which the left neighbor's error is added to `points`."""
    hold_costs: Floats
    """Added to the cost of showing the canvas's color."""
    skip_costs: Floats
    """Added to that cost if the color is shown by skipping the pixel."""
    is_transparent: Mask | None
    can_insert: Mask
    """Whether a new string is added to the dictionary."""


def scan_frames(source: ScanInput, canvas: Uint8Array | None, plan: ScanPlan) -> ScanResult:
    """Choose the indices of `source`, which is drawn over the (h, w) `canvas`, if there is one."""
    return _Scanner(source, canvas, plan).scan_frames()


class _Scanner:
    def __init__(self, source: ScanInput, canvas: Uint8Array | None, plan: ScanPlan) -> None:
        self._source, self._plan = source, plan
        frame_count, _, width = source.shape
        lane_count = frame_count * source.strip_count
        entry_count = plan.entries.shape[1]
        self._skip_index = entry_count if plan.transparent_index is None else plan.transparent_index
        self._entries = np.zeros((max(entry_count, self._skip_index + 1), 4), np.float32)
        self._entries[:entry_count, :3], self._entries[:, 3] = plan.entries.T, 1
        # A point times these is its weighted squared distance to each entry, less a constant.
        weighted = self._entries * np.array([1, *[plan.params.chroma_weight] * 2, 0], np.float32)
        self._coefficients = np.ascontiguousarray(-2 * weighted.T)
        self._coefficients[3] = _FORCING_COST
        norms_sq = (weighted * self._entries).sum(axis=1)[:entry_count]
        np.copyto(self._coefficients[3, :entry_count], norms_sq, where=plan.is_opaque)

        self._canvas = np.full((source.step_count + 1, source.strip_count), self._skip_index)
        if canvas is not None:
            strips = np.resize(canvas, (source.strip_count, source.strip_length))
            self._canvas[: source.strip_length] = strips.T
        self._shown = np.zeros(lane_count, np.intp)
        self._errors = np.zeros((width, lane_count, 4), np.float32)
        """Those of the last `width` steps, by step modulo `width`."""
        self._start_steps = np.arange(frame_count).repeat(source.strip_count)

        # The child of a node for index k is in slot node + k, if that slot's tag is the tag of k.
        # A slot that is overwritten makes the coder forget a string, which a decoder cannot notice.
        lane_slots = MAX_CODE_COUNT * _NODE_STRIDE + len(self._entries)
        self._children = np.zeros(1 + lane_count * lane_slots, np.uint16)
        self._tags = np.zeros(len(self._children), np.uint8)
        self._lane_offsets = 1 + np.arange(lane_count) * lane_slots  # Slot 0 takes void writes.
        self._nodes = np.zeros(lane_count, np.intp)
        self._next_nodes = np.full(lane_count, FIRST_STRING_CODE * _NODE_STRIDE, np.uint16)
        self._clear_steps: list[list[int]] = [[] for _ in range(lane_count)]

    def scan_frames(self) -> ScanResult:
        source = self._source
        frame_count, height, width = source.shape
        lanes_shape = frame_count, source.strip_count, source.step_count
        indices, nodes = np.empty(lanes_shape, np.uint8), np.empty(lanes_shape, np.uint16)
        # A block is shorter than a row, so the errors of the row above are all known.
        for steps in iter_spans(source.step_count, min(max(width - 1, 1), _MAX_BLOCK_STEPS)):
            block_indices, block_nodes = self._scan_block(steps, self._prepare_block(steps))
            indices[..., steps] = block_indices.T.reshape(*lanes_shape[:2], -1)
            nodes[..., steps] = block_nodes.T.reshape(*lanes_shape[:2], -1)
        frames = np.empty(source.shape, np.uint8)
        codes: list[list[Codes]] = []
        for start, frame in enumerate(frames):
            strips = indices[start, :, start : start + source.strip_length]
            frame[:] = strips.reshape(-1)[: frame.size].reshape(height, width)
            codes.append([])
            for strip, span in enumerate(iter_spans(frame.size, source.strip_length)):
                stop = start + span.stop - span.start
                clear_steps = self._clear_steps[start * source.strip_count + strip]
                bounds = pairwise([start, *(step for step in clear_steps if step < stop), stop])
                codes[-1] += [self._extract_codes(nodes[start, strip, a:b]) for a, b in bounds]
        return ScanResult(frames, codes)

    def _extract_codes(self, nodes: Codes) -> Codes:
        """A string ends where the next one starts, which is at a root node."""
        is_last = np.append(nodes[1:] < FIRST_STRING_CODE * _NODE_STRIDE, True)
        codes: Codes = nodes[is_last] // np.uint16(_NODE_STRIDE)
        codes[codes == self._skip_index] = SKIP_CODE
        return codes

    def _prepare_block(self, steps: slice) -> _Block:
        source, params = self._source, self._plan.params
        step_indices = np.arange(steps.start, steps.stop)
        positions = step_indices[:, None] - self._start_steps
        packed_targets = source.get_sheared_view(source.targets.view(np.int64)[..., 0])[steps]
        targets = np.ascontiguousarray(packed_targets).view(np.int16).reshape(*positions.shape, 4)
        flags = source.get_sheared_view(source.flags)[steps].reshape(positions.shape)

        def has_flag(flag: PixelFlag) -> Mask:
            return np.asarray(flags & np.uint8(flag), bool)

        is_transparent = has_flag(PixelFlag.TRANSPARENT)
        weights = targets[..., 3] * np.float32(1 / (WEIGHT_SCALE * params.code_cost))
        weights = np.maximum(weights, np.float32(_LOCKED_WEIGHT) * has_flag(PixelFlag.LOCKED))
        weights *= ~is_transparent
        colors = targets * np.float32(1 / TARGET_SCALE)
        colors[..., 3] = 1
        # Sierra Lite, on the strip as one long line: the ends of rows exchange a little error.
        above = self._errors.take(np.append(step_indices, steps.stop), axis=0, mode="wrap")
        above = np.float32(0.5) * (above[:-1] + above[1:])
        is_diffused = ~has_flag(PixelFlag.LOCKED | PixelFlag.TRANSPARENT) & (positions > 0)
        points, gains = np.empty((2, 2, *colors.shape), np.float32)
        for row, fraction in enumerate(tuning.LZW_DIFFUSION):
            table = np.array([[0] * 4, [params.strength * fraction / 2] * 3 + [0]], np.float32)
            table.take(is_diffused.view(np.uint8), axis=0, out=gains[row], mode="wrap")
            np.add(colors, gains[row] * above, out=points[row])
        weights = weights.repeat(4).reshape(colors.shape)
        points[0] *= weights
        gains[0] *= weights

        forcing_cost = np.float32(_FORCING_COST)
        skip_costs = np.float32(-tuning.DRAW_COST) - forcing_cost * is_transparent
        skip_costs += forcing_cost * has_flag(PixelFlag.REDRAWN)
        can_insert = positions > 0
        can_insert[0, self._clear_full_dictionaries(steps.start)] = False
        return _Block(
            points.swapaxes(0, 1),
            gains.swapaxes(0, 1),
            -forcing_cost * has_flag(PixelFlag.STILL),
            skip_costs,
            is_transparent if is_transparent.any() else None,
            can_insert,
        )

    def _clear_full_dictionaries(self, step: int) -> Labels:
        """Empty the dictionaries that the next block could overflow, and return their lanes."""
        max_node = (MAX_CODE_COUNT - 1 - _MAX_BLOCK_STEPS) * _NODE_STRIDE
        lanes = np.flatnonzero(self._next_nodes > max_node)
        for lane in lanes.tolist():
            self._tags[1:].reshape(len(self._nodes), -1)[lane] = 0
            self._clear_steps[lane].append(step)
        self._next_nodes[lanes] = FIRST_STRING_CODE * _NODE_STRIDE
        return lanes

    def _scan_block(self, steps: slice, block: _Block) -> tuple[Labels, Labels]:
        """Return the (steps, lanes) indices that are shown, and the node after each step."""
        step_count, lane_count = block.can_insert.shape
        strip_count, skip_index, entries = self._source.strip_count, self._skip_index, self._entries
        children, tags, next_nodes = self._children, self._tags, self._next_nodes
        # In each row, a lane's canvas is `strip_count` columns before its own last result.
        shown = np.empty((step_count + 1, strip_count + lane_count), np.intp)
        shown[:, :strip_count] = self._canvas[steps.start : steps.stop + 1]
        shown[0, strip_count:] = self._shown
        nodes = np.empty((step_count, lane_count), np.intp)
        errors = np.empty((step_count, lane_count, 4), np.float32)
        error, node = self._errors[steps.start % len(self._errors) - 1], self._nodes

        index_tags = (1 + np.arange(len(entries)) // _NODE_STRIDE).astype(np.uint8)
        expected_tags = np.tile(index_tags, (lane_count, 1))
        tag_rows = sliding_window_view(tags, len(entries))
        row_offsets = np.arange(lane_count) * len(entries)
        node_increments = block.can_insert * np.uint16(_NODE_STRIDE)
        for step in range(step_count):
            points = block.gains[step] * error
            points += block.points[step]
            costs = multiply_matrices(points[0], self._coefficients)
            canvas = shown[step, :lane_count]
            canvas_offsets = row_offsets + canvas
            hold_costs = costs.take(canvas_offsets)
            hold_costs += block.hold_costs[step]
            costs.put(canvas_offsets, hold_costs)
            np.add(hold_costs, block.skip_costs[step], out=costs[:, skip_index])
            slots = self._lane_offsets + node
            ends_string = tag_rows[slots] != expected_tags
            costs += ends_string
            chosen = costs.argmin(axis=1)

            is_new = ends_string.take(row_offsets + chosen)
            slots += chosen
            node = nodes[step]
            node[:] = children.take(slots)
            np.putmask(node, is_new, chosen * _NODE_STRIDE)
            slots *= block.can_insert[step] & is_new
            children[slots] = next_nodes
            tags[slots] = index_tags.take(chosen)
            next_nodes += node_increments[step] * is_new

            np.putmask(chosen, chosen == skip_index, canvas)
            if block.is_transparent is not None:
                np.copyto(chosen, skip_index, where=block.is_transparent[step])
            shown[step + 1, strip_count:] = chosen
            error = np.subtract(points[1], entries.take(chosen, axis=0), out=errors[step])

        step_indices = np.arange(steps.start, steps.stop)
        if steps.start < self._start_steps[-1]:
            errors[step_indices[:, None] < self._start_steps] = 0
        self._errors[step_indices % len(self._errors)] = errors
        self._shown, self._nodes = shown[-1, strip_count:], node
        return shown[1:, strip_count:], nodes
