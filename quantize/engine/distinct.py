"""Distinct values of pixel arrays by hashing, in less time and memory than np.unique."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from quantize.arrays import Labels, Mask, Scalar, Uint8Array, iter_spans
from quantize.color.pixels import OPAQUE, PIXEL, RGB_BITS, Pixels, has_alpha
from quantize.parallel import map_in_parallel

RGB_COLOR_COUNT = 1 << 24
THREAD_SPAN_PIXELS = 1 << 20
"""Pixels per task: enough to amortize the cost of dispatching it to a thread."""
# A prime near 2^32 divided by the golden ratio (Knuth's multiplicative hashing).
_HASH_MULTIPLIER = 0x9E3779B1
# Arrays up to this length are sorted without hashing.
_MAX_SORT_LENGTH = 1500
# If at least this fraction of the values collide, the collisions are sorted instead of rehashed.
_MAX_COLLISION_FRACTION = 0.6
_MAX_HASH_BITS = 20
_MAX_LOOKUP_BITS = 22
_DEDUPLICATION_BLOCK_SIZE = 1 << 18


def find_distinct(values: Pixels) -> Pixels:
    """Return the sorted distinct elements of the 1-D `values`."""
    spans = iter_spans(len(values), _DEDUPLICATION_BLOCK_SIZE)
    candidates = np.concatenate([values[:0], *(_reduce_duplicates(values[span]) for span in spans)])
    candidates.sort()
    return candidates[mark_run_starts(candidates)]


def group_values(values: Pixels, multiplier: int = _HASH_MULTIPLIER) -> tuple[Pixels, Labels]:
    """Return the same as np.unique(values, return_inverse=True), for 1-D `values`.

    Values that collide in the hash table are grouped recursively, with another `multiplier`.
    """
    if len(values) <= _MAX_SORT_LENGTH:
        return _group_by_sorting(values)
    table = _HashTable(values, multiplier)
    collisions = values[table.collision_indices]
    if len(collisions) < _MAX_COLLISION_FRACTION * len(values):
        distinct_collisions, collision_labels = group_values(collisions, table.next_multiplier)
    else:
        distinct_collisions, collision_labels = _group_by_sorting(collisions)
    distinct = np.sort(np.concatenate([table.stored_values, distinct_collisions]))
    slots = table.compute_slots(distinct)
    is_stored = table.contents.take(slots, mode="wrap") == distinct
    label_by_slot = np.empty(len(table.contents), np.intp)
    label_by_slot[slots[is_stored]] = is_stored.nonzero()[0]
    labels = table.look_up_values(label_by_slot)
    labels[table.collision_indices] = (~is_stored).nonzero()[0][collision_labels]
    return distinct, labels


def deduplicate_values(
    values: Pixels, multiplier: int = _HASH_MULTIPLIER
) -> tuple[Pixels, Callable[[Uint8Array], Uint8Array]]:
    """Return the distinct elements of the 1-D `values`, unsorted, and the inverse mapping.

    The mapping takes one byte for each distinct element, and returns one for each of `values`.
    """
    if not len(values):
        return values, lambda results: results
    table = _HashTable(values, multiplier)
    collisions = values[table.collision_indices]
    distinct_collisions, expand_collisions = deduplicate_values(collisions, table.next_multiplier)
    slots = table.occupied_slots

    def expand_results(results: Uint8Array) -> Uint8Array:
        result_by_slot = np.empty(len(table.contents), np.uint8)
        result_by_slot[slots] = results[: len(slots)]
        expanded = table.look_up_values(result_by_slot)
        expanded[table.collision_indices] = expand_collisions(results[len(slots) :])
        return expanded

    return np.concatenate([table.stored_values, distinct_collisions]), expand_results


def _compute_slots(values: Pixels, multiplier: np.uint32, shift: int) -> Pixels:
    slots = values * multiplier
    slots >>= shift
    return slots


class _HashTable:
    """A direct-mapped hash table: each slot stores the last of `values` that hashes to it.

    `collision_indices` locates the values that were overwritten by a different value. Most pixels
    are duplicates, so few remain to be sorted. That matters on some processors: on AMD's Zen 4,
    numpy's AVX-512 sort is several times slower than its AVX2 sort.
    """

    def __init__(self, values: Pixels, multiplier: int) -> None:
        hash_bits = min(len(values).bit_length(), _MAX_HASH_BITS)
        self._values = values
        self._multiplier = np.uint32(multiplier)
        self._shift = 32 - hash_bits
        self.next_multiplier = multiplier * _HASH_MULTIPLIER % 2**32
        """For a table of the collisions."""
        self.contents = np.zeros(1 << hash_bits, PIXEL)
        for span in iter_spans(len(values)):
            self.contents[self.compute_slots(values[span])] = values[span]
        is_occupied = self.contents != 0
        # 0 marks an empty slot, but is also a valid value, which always hashes to slot 0.
        is_occupied[0] |= values.min() == 0
        self.occupied_slots = is_occupied.nonzero()[0]
        self.stored_values = self.contents.take(self.occupied_slots, mode="wrap")
        self.collision_indices = (self.look_up_values(self.contents) != values).nonzero()[0]

    def compute_slots(self, values: Pixels) -> Labels:
        return _compute_slots(values, self._multiplier, self._shift).astype(np.intp)

    def look_up_values(self, items_by_slot: NDArray[Scalar]) -> NDArray[Scalar]:
        """Return the item in each value's slot. Hashing a block again beats storing its slots."""
        items = np.empty(len(self._values), items_by_slot.dtype)
        for span in iter_spans(len(items)):
            items_by_slot.take(self.compute_slots(self._values[span]), out=items[span], mode="wrap")
        return items


def _reduce_duplicates(values: Pixels) -> Pixels:
    """Return `values` in arbitrary order, with most duplicates removed."""
    if len(values) <= _MAX_SORT_LENGTH:
        return values
    table = _HashTable(values, _HASH_MULTIPLIER)
    return np.concatenate([table.stored_values, values[table.collision_indices]])


def mark_run_starts(values: Pixels) -> Mask:
    """Return a mask that is True at the first element of each run of equal `values`."""
    is_run_start = np.empty(len(values), bool)
    is_run_start[:1] = True
    np.not_equal(values[1:], values[:-1], out=is_run_start[1:])
    return is_run_start


def _group_by_sorting(values: Pixels) -> tuple[Pixels, Labels]:
    order = values.argsort()
    sorted_values = values[order]
    is_run_start = mark_run_starts(sorted_values)
    labels = np.empty(len(values), np.intp)
    labels[order] = is_run_start.cumsum() - 1
    return sorted_values[is_run_start], labels


def to_rgb_keys(pixels: Pixels) -> Labels:
    """Return the indices of `pixels` in a table of all RGB_COLOR_COUNT colors, ignoring alpha."""
    return (pixels & RGB_BITS).astype(np.intp)


def mark_colors(rgb_table: Uint8Array, pixels: Pixels) -> None:
    """Set `rgb_table` to 1 at the RGB key of each opaque pixel in the 1-D `pixels`."""

    def mark_span(span: slice) -> None:
        span_pixels = pixels[span]
        for block in iter_spans(len(span_pixels)):
            colors = span_pixels[block]
            if has_alpha(colors):
                colors = colors[colors >= OPAQUE]
            rgb_table[to_rgb_keys(colors)] = 1

    map_in_parallel(mark_span, iter_spans(len(pixels), THREAD_SPAN_PIXELS))


class ExactLookup:
    """A perfect hash table that finds the pixels equal to a palette entry."""

    def __init__(self, palette: Pixels) -> None:
        entries, first_indices = np.unique(palette, return_index=True)
        # With on the order of len(entries)^2 slots, a few multipliers suffice to avoid collisions.
        hash_bits = min(_MAX_LOOKUP_BITS, 2 * len(entries).bit_length() - 1)
        self._shift = 32 - hash_bits
        self._multiplier = np.uint32(_HASH_MULTIPLIER)
        while len(set(self._compute_slots(entries).tolist())) < len(entries):
            self._multiplier = np.uint32(int(self._multiplier) * _HASH_MULTIPLIER % 2**32)
        self._palette = palette
        self._index_by_slot = np.zeros(1 << hash_bits, np.min_scalar_type(len(palette) - 1))
        self._index_by_slot[self._compute_slots(entries)] = first_indices

    def find_indices(self, pixels: Pixels) -> tuple[Uint8Array, Mask]:
        """Return (indices, is_exact) for `pixels`. An index is arbitrary where not is_exact."""
        indices = self._index_by_slot.take(self._compute_slots(pixels), mode="wrap")
        return indices, self._palette.take(indices, mode="wrap") == pixels

    def _compute_slots(self, pixels: Pixels) -> Pixels:
        return _compute_slots(pixels, self._multiplier, self._shift)
