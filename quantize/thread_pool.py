"""An Executor of plain threads. The standard one cannot start in a thread that outlives main."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, TypeVar

Value = TypeVar("Value")


class ThreadPool(Executor):
    """A thread exits when the queue is empty, so an idle pool holds nothing."""

    def __init__(self, max_thread_count: int) -> None:
        self._free_thread_count = max_thread_count
        self._queue: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._lock = threading.Lock()

    def submit(self, fn: Callable[..., Value], /, *args: Any, **kwargs: Any) -> Future[Value]:
        future = Future[Value]()
        with self._lock:
            self._queue.append((future, partial(fn, *args, **kwargs)))
            if self._free_thread_count:
                self._free_thread_count -= 1
                threading.Thread(target=self._process_queue).start()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Cancel the calls that have not started. It never waits."""
        with self._lock:
            while self._queue:
                self._queue.pop()[0].cancel()

    def _process_queue(self) -> None:
        while True:
            with self._lock:
                if not self._queue:
                    self._free_thread_count += 1
                    return
                future, call = self._queue.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except BaseException as error:
                    future.set_exception(error)
