"""A compact sequence of frames, whose memory follows what changes between them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from quantize.model.spool import MAX_MEMORY_BYTES, SpooledList

_POSITION = np.dtype(np.uint32)


class _Update(NamedTuple):
    positions: NDArray[np.uint32]
    values: NDArray[Any]


class FrameStore(Sequence[NDArray[Any]]):
    """Contiguous (h, w) arrays of one type, each stored whole or as its changed values.

    Iterating is faster than indexing. The arrays must not be modified.
    """

    def __init__(
        self, frames: Iterable[NDArray[Any]] = (), max_memory_bytes: float = MAX_MEMORY_BYTES
    ) -> None:
        self._items = SpooledList[NDArray[Any] | _Update](max_memory_bytes)
        self._last: NDArray[Any] = np.zeros(0)
        for frame in frames:
            self.append(frame)

    @property
    def byte_count(self) -> int:
        return self._items.byte_count

    def append(self, frame: NDArray[Any]) -> None:
        previous, self._last = self._last, frame
        if self._items:
            is_changed = frame != previous
            update_bytes = int(np.count_nonzero(is_changed)) * (_POSITION.itemsize + frame.itemsize)
            if 2 * update_bytes < frame.nbytes:
                positions = np.flatnonzero(is_changed)
                update = _Update(positions.astype(_POSITION), frame.take(positions))
                self._items.append(update, update_bytes)
                return
        self._items.append(frame, frame.nbytes)

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        frame = self._last
        for item in self._items:
            if not isinstance(item, _Update):
                frame = item
            elif len(item.positions):
                frame = frame.copy()
                frame.put(item.positions, item.values)
            yield frame

    def __getitem__(self, index: int) -> NDArray[Any]:  # type: ignore[override]
        index, updates = range(len(self))[index], []
        if index == len(self) - 1:
            return self._last
        while isinstance(frame := self._items[index], _Update):
            updates.append(frame)
            index -= 1
        frame = frame.copy() if updates else frame
        for positions, values in reversed(updates):
            frame.put(positions, values)
        return frame
