"""A list that moves to a temporary file when it is large, which bounds an animation's memory."""

from __future__ import annotations

import os
import pickle
import threading
import weakref
from collections.abc import Sequence
from typing import IO, Any, TypeVar

from quantize.errors import OutputError

Item = TypeVar("Item")

MAX_MEMORY_BYTES = 1 << 25


class SpooledList(Sequence[Item]):
    def __init__(self, max_memory_bytes: float = MAX_MEMORY_BYTES) -> None:
        self.byte_count = 0
        self._max_memory_bytes = max_memory_bytes
        self._items: list[Item] = []
        self._offsets: list[int] = []
        """In the file, of the items that follow `_items`."""
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def append(self, item: Item, byte_count: int) -> None:
        """Add `item`, which takes `byte_count` bytes of memory."""
        if self.byte_count <= self._max_memory_bytes:
            self._items.append(item)
        else:
            self._write_item(item)
        self.byte_count += byte_count

    def _write_item(self, item: Item) -> None:
        from tempfile import TemporaryFile

        try:
            if self._file is None:
                self._file = TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            with self._lock:
                self._offsets.append(self._file.seek(0, os.SEEK_END))
                pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
                self._file.flush()
        except OSError as error:
            raise OutputError(f"cannot write a temporary file: {error.strerror}") from error

    def __len__(self) -> int:
        return len(self._items) + len(self._offsets)

    def __getitem__(self, index: int) -> Item:  # type: ignore[override]
        index = range(len(self))[index]
        if index < len(self._items):
            return self._items[index]
        assert self._file is not None
        with self._lock:
            self._file.seek(self._offsets[index - len(self._items)])
            item: Item = pickle.load(self._file)
        return item

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)
