"""Run one function over many files, with a bounded number of tasks in flight."""

from __future__ import annotations

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from quantize.batch.outcome import Outcome, make_failed_outcome
from quantize.batch.walk import STREAM
from quantize.errors import InputError, QuantizeError, get_message
from quantize.formats.reading.sources import read_file_info, read_stream
from quantize.parallel import limit_threads
from quantize.system_resources import get_core_count, get_memory_limit

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Value = TypeVar("Value")

# One task runs and one is queued, so that no worker is idle while the caller writes.
_MAX_IN_FLIGHT_PER_WORKER = 2
# Also counts finished tasks whose results are buffered behind a slower, earlier task.
_MAX_PENDING_PER_WORKER = 8
# Assumed for a caller's executor, which may be a cluster.
_DEFAULT_EXECUTOR_WORKER_COUNT = 32
# With a lower sum of `Task.cost`, starting processes takes longer than it saves.
_MIN_COST_FOR_PROCESSES = 100

# Peak memory is estimated as width * height * (canvas bytes + frame_count * frame bytes).
_CANVAS_BYTES_PER_PIXEL = 16
_FRAME_BYTES_PER_PIXEL = 1
_INTENSIVE_CANVAS_BYTES_PER_PIXEL = 48
_INTENSIVE_FRAME_BYTES_PER_PIXEL = 5
# Up to this estimate, a thread would spend longer waiting for the GIL than working.
_MAX_INLINE_TASK_BYTES = 40_000 * _CANVAS_BYTES_PER_PIXEL


class Task(NamedTuple):
    path: Path
    argument: Any
    is_memory_intensive: bool = False
    """True if the task has a target or a slow encoder, which take more memory and time."""
    cost: int = 1
    """How long threads would wait for the GIL, relative to a conversion with no options."""


class Dispatcher:
    """Runs tasks on the caller's `executor`, or else on a pool that it creates and owns.

    `processes` creates that pool from a worker count. By default the pool has threads, or
    processes if the sum of `Task.cost` is at least _MIN_COST_FOR_PROCESSES.
    """

    def __init__(
        self,
        jobs: int | None,
        executor: Executor | None = None,
        processes: Callable[[int], Executor] | None = None,
    ) -> None:
        self._worker_count = jobs or (
            get_core_count() if executor is None else _DEFAULT_EXECUTOR_WORKER_COUNT
        )
        self._executor = executor
        self._create_process_pool = processes
        self._pool: Executor | None = None
        self._stdin_data: bytes | None = None

    def resolve_source(self, path: Path) -> Path | bytes:
        """Return `path` made absolute, or the contents of stdin for STREAM.

        A worker may have a different working directory, and has no access to stdin.
        """
        if path != STREAM:
            return path.absolute()
        if self._stdin_data is None:
            if sys.stdin is None:
                raise InputError("standard input is closed")
            self._stdin_data = read_stream(sys.stdin.buffer)
        return self._stdin_data

    def is_inline(self, task_count: int) -> bool:
        """Return True if `task_count` tasks would all run on the calling thread."""
        return self._executor is None and min(self._worker_count, task_count) <= 1

    def run_tasks(
        self, function: Callable[[Path | bytes, Any], Value], tasks: list[Task]
    ) -> Iterator[Value | Outcome]:
        """Yield `function(source, argument)` for each task in order, or a failed Outcome."""
        if self.is_inline(len(tasks)):
            for task in tasks:
                try:
                    source = self.resolve_source(task.path)
                    yield _run_task(self._worker_count, function, source, task.argument)
                except Exception as error:
                    yield _make_error_outcome(task, error)
        elif self._executor is not None:
            yield from self._run_on_executor(self._executor, function, tasks)
        else:
            self._pool = self._pool or self._create_pool(tasks)
            yield from self._run_on_executor(self._pool, function, tasks)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=False, cancel_futures=True)

    def _create_pool(self, tasks: list[Task]) -> Executor:
        from quantize.thread_pool import ThreadPool

        if self._create_process_pool:
            _estimate_memory(tasks[0])  # Imports the decoder once, before any worker is forked.
        elif sum(task.cost for task in tasks) >= _MIN_COST_FOR_PROCESSES and _can_start_python():
            from quantize.batch.workers import WorkerPool

            self._create_process_pool = WorkerPool
        create_pool = self._create_process_pool or ThreadPool
        return create_pool(min(self._worker_count, len(tasks)))

    def _run_on_executor(
        self, executor: Executor, function: Callable[..., Value], tasks: list[Task]
    ) -> Iterator[Value | Outcome]:
        from concurrent.futures import FIRST_COMPLETED, Future, wait

        uses_local_memory = executor is self._pool or _is_standard_pool(executor)
        is_internal_thread_pool = executor is self._pool and not self._create_process_pool
        run_id = os.urandom(8)

        def submit_task(task: Task, task_bytes: int) -> Future[Value]:
            thread_count = max(1, min(self._worker_count, get_core_count()) // len(tasks))
            future = Future[Value]()
            try:
                source = self.resolve_source(task.path)
                if not is_internal_thread_pool or task_bytes > _MAX_INLINE_TASK_BYTES:
                    return executor.submit(
                        _run_task, thread_count, function, source, task.argument, run_id
                    )
                future.set_result(_run_task(thread_count, function, source, task.argument))
            except Exception as error:
                future.set_exception(error)
            return future

        memory_budget = _get_memory_budget()
        pending: deque[tuple[Task, Future[Value]]] = deque()
        in_flight: dict[Future[Value], int] = {}  # The estimated bytes of each unfinished task.

        def can_submit(task_bytes: int) -> bool:
            return (
                len(in_flight) < _MAX_IN_FLIGHT_PER_WORKER * self._worker_count
                and len(pending) < _MAX_PENDING_PER_WORKER * self._worker_count
                and (not in_flight or sum(in_flight.values()) + task_bytes <= memory_budget)
            )

        estimates = ((task, _estimate_memory(task) if uses_local_memory else 0) for task in tasks)
        next_task, next_bytes = next(estimates, (None, 0))
        try:
            while next_task or pending:
                in_flight = {
                    future: task_bytes
                    for future, task_bytes in in_flight.items()
                    if not future.done()
                }
                while next_task and can_submit(next_bytes):
                    future = submit_task(next_task, next_bytes)
                    pending.append((next_task, future))
                    in_flight[future] = next_bytes
                    next_task, next_bytes = next(estimates, (None, 0))
                task, future = pending[0]
                if not future.done():
                    wait(in_flight, return_when=FIRST_COMPLETED)
                    continue
                pending.popleft()
                error = future.exception()
                yield future.result() if error is None else _make_error_outcome(task, error)
        finally:
            for future in in_flight:
                future.cancel()


def _run_task(
    thread_count: int,
    function: Callable[..., Value],
    source: Path | bytes,
    argument: object,
    run_id: bytes = b"",
) -> Value:
    """Call `function(source, argument)` with at most `thread_count` threads.

    Dask caches results by arguments. `run_id` is unique to a run, so a changed file is read again.
    """
    with limit_threads(thread_count):
        return function(source, argument)


def _make_error_outcome(task: Task, error: BaseException) -> Outcome:
    reason = _describe_error(error, task.path.absolute())
    return make_failed_outcome(task.path, reason, is_unsupported=isinstance(error, QuantizeError))


def _describe_error(error: BaseException, absolute_path: Path) -> str:
    """Return a one-line message for `error`, without the `absolute_path` prefix."""
    if isinstance(error, QuantizeError):
        return get_message(error).removeprefix(f"{absolute_path}: ")
    if isinstance(error, MemoryError):
        return "not enough memory"
    from concurrent.futures import BrokenExecutor

    if isinstance(error, BrokenExecutor):
        return "the worker was killed, possibly because it ran out of memory"
    return f"unexpected error: {error!r}"


def _is_standard_pool(executor: Executor) -> bool:
    """Return True for the standard library's pools, which are known to run on this machine."""
    from concurrent import futures

    # Importing either pool's module would fail in a thread that outlives the main one.
    return any(
        base.__module__.startswith("concurrent.futures.") and base is not futures.Executor
        for base in type(executor).__mro__
    )


def _can_start_python() -> bool:
    """Return False if `sys.executable` is a frozen application, or one that embeds Python."""
    executable_name = Path(sys.executable or "").name.lower()
    return not hasattr(sys, "frozen") and executable_name.startswith("python")


def _estimate_memory(task: Task) -> int:
    """Return the peak memory of `task` in bytes, or 0 if its file cannot be read."""
    if task.is_memory_intensive:
        canvas_bytes = _INTENSIVE_CANVAS_BYTES_PER_PIXEL
        frame_bytes = _INTENSIVE_FRAME_BYTES_PER_PIXEL
    else:
        canvas_bytes = _CANVAS_BYTES_PER_PIXEL
        frame_bytes = _FRAME_BYTES_PER_PIXEL
    with suppress(InputError):
        if os.path.isfile(task.path):
            contents = read_file_info(task.path)
            bytes_per_pixel = canvas_bytes + contents.frame_count * frame_bytes
            return contents.width * contents.height * bytes_per_pixel
    return 0


def _get_memory_budget() -> int:
    return get_memory_limit() // 2
