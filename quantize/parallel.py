"""Distribute one image's work over threads. numpy, Pillow and libdeflate release the GIL."""

from __future__ import annotations

import operator
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any, Generic, TypeVar

from quantize.system_resources import get_core_count

Item = TypeVar("Item")
Value = TypeVar("Value")

# With more threads, one image's steps are limited by memory bandwidth and the GIL.
_MAX_THREADS = 4

_thread_limit: ContextVar[int] = ContextVar("thread_limit", default=_MAX_THREADS)


@contextmanager
def limit_threads(max_threads: int) -> Iterator[None]:
    """Use at most `max_threads` inside the block, for callers that already occupy the cores."""
    token = _thread_limit.set(min(max_threads, _MAX_THREADS))
    try:
        yield
    finally:
        _thread_limit.reset(token)


def map_in_parallel(function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """Return `function(item)` for each of `items`, in order.

    For reproducible output, the way work is split into `items` must not depend on the thread count.
    """
    items = list(items)
    if len(items) < 2 or (thread_count := min(len(items), get_thread_count())) < 2:
        return [function(item) for item in items]
    queue = deque(enumerate(items))
    results = {}
    errors = []

    def process_queue() -> None:
        try:
            with limit_threads(1):
                while (task := _pop_or_none(queue)) is not None:
                    index, item = task
                    results[index] = function(item)
        except BaseException as error:
            queue.clear()
            errors.append(error)

    threads = [threading.Thread(target=process_queue) for _ in range(thread_count - 1)]
    for thread in threads:
        thread.start()
    process_queue()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
    return [results[index] for index in range(len(items))]


def run_concurrently(
    first: Callable[[], Item], second: Callable[[], Value], use_threads: bool
) -> tuple[Item, Value]:
    """Return `(first(), second())`, computed in parallel only if `use_threads`."""
    tasks: list[Callable[[], Any]] = [first, second]
    results = map_in_parallel(operator.call, tasks) if use_threads else [task() for task in tasks]
    return results[0], results[1]


def get_thread_count() -> int:
    """Return the number of threads that the caller may use."""
    return min(_thread_limit.get(), get_core_count())


def _pop_or_none(queue: deque[Item]) -> Item | None:
    try:
        return queue.popleft()
    except IndexError:
        return None


def prefetch_items(items: Iterable[Item], lookahead: int = 1) -> Iterator[Item]:
    """Yield `items` while another thread computes the next `lookahead`. No item may be None."""
    if get_thread_count() < 2:
        yield from items
        return
    from queue import SimpleQueue

    iterator = iter(items)
    requests = SimpleQueue[bool]()
    responses = SimpleQueue[tuple[Item | None, BaseException | None]]()

    def compute_items() -> None:
        with limit_threads(1):
            while requests.get():
                try:
                    responses.put((next(iterator, None), None))
                except BaseException as error:
                    responses.put((None, error))

    # One thread for all items: starting one for each takes a tenth of a large PNG's decoding time.
    # A daemon, because an abandoned generator leaves it waiting for a request.
    thread = threading.Thread(target=compute_items, daemon=True)
    thread.start()
    try:
        for _ in range(lookahead):
            requests.put(True)
        while (response := responses.get())[0] is not None:
            requests.put(True)
            yield response[0]
        if response[1]:
            raise response[1]
    finally:
        requests.put(False)
        if not sys.is_finalizing():  # Daemon threads do not run during finalization.
            thread.join()  # So that `items` is not closed while it runs.


class lazy_property(Generic[Value]):  # noqa: N801
    """A cached property. Python 3.11's `cached_property` shares one lock among all instances."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = self._compute(instance)
        instance.__dict__[self._compute.__name__] = value
        return value


def map_in_batches(function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
    """Like `map_in_parallel`, but lazy, for `items` that do not all fit in memory at once."""
    iterator = iter(items)
    while batch := list(islice(iterator, 2 * _MAX_THREADS)):
        yield from map_in_parallel(function, batch)
