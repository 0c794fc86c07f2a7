"""A pool of worker processes. On small files, threads would mostly wait for the GIL."""

from __future__ import annotations

import os
import pickle
import signal
import sys
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import IO, Any, NamedTuple, TypeVar

from PIL import Image, ImageFile

from quantize.thread_pool import ThreadPool

Value = TypeVar("Value")

_READY_LINE = b"quantize worker is ready\n"
# Unlike multiprocessing's spawn, this does not run the application's main script again.
# Anything may print to stdout at startup, so responses follow a marker. Later, stdout is stderr.
_WORKER_SCRIPT = f"""import os, sys
sys.stdout.flush()
response_fd = os.dup(1)
os.dup2(2 if sys.stderr else os.open(os.devnull, os.O_WRONLY), 1)
os.write(response_fd, {_READY_LINE!r})
sys.path[:] = sys.argv[1:]
from quantize.system_resources import configure_process
configure_process()
from quantize.batch.workers import handle_requests
handle_requests(0, response_fd)"""


class _Worker(NamedTuple):
    request_pipe: IO[bytes]
    response_pipe: IO[bytes]
    kill: Callable[[], object]
    """Kills the process, and waits for it."""

    def close(self) -> None:
        self.kill()  # Workers write no files, so they need no cleanup.
        for pipe in (self.request_pipe, self.response_pipe):
            with suppress(OSError):
                pipe.close()


class WorkerPool(Executor):
    """A process pool with separate pipes per worker, so a killed worker fails only its own task.

    ProcessPoolExecutor would fail all tasks, or hang if the worker was sending its result.
    """

    def __init__(self, worker_count: int, can_fork: bool = False) -> None:
        """Start the workers. Pass `can_fork` only if no thread has been started.

        A forked worker does not have to import numpy again. Forking is safe only on Linux.
        """
        uses_fork = can_fork and sys.platform == "linux"
        start_worker = _fork_worker if uses_fork else _spawn_worker
        self._workers = [start_worker() for _ in range(worker_count)]
        for worker in () if uses_fork else self._workers:
            _wait_until_ready(worker)
        self._idle_workers: SimpleQueue[_Worker] = SimpleQueue()
        for worker in self._workers:
            self._idle_workers.put(worker)
        self._request_threads = ThreadPool(worker_count)
        self._is_closed = False

    def submit(self, fn: Callable[..., Value], /, *args: Any, **kwargs: Any) -> Future[Value]:
        call = partial(fn, *args, **kwargs)
        pillow_settings = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
        return self._request_threads.submit(self._call_in_worker, call, pillow_settings)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_closed = True
        self._request_threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def _call_in_worker(
        self, call: Callable[[], Any], pillow_settings: tuple[int | None, bool]
    ) -> Any:
        worker = self._idle_workers.get()
        try:
            worker.request_pipe.write(pickle.dumps((pillow_settings, call)))
            worker.request_pipe.flush()
            value, error = pickle.load(worker.response_pipe)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            if not self._is_closed:  # Replace the dead worker.
                worker = _spawn_worker()
                self._workers.append(worker)
                _wait_until_ready(worker)
            raise BrokenExecutor from None
        finally:
            self._idle_workers.put(worker)
        if error is not None:
            raise error
        return value


def _wait_until_ready(worker: _Worker) -> None:
    while (line := worker.response_pipe.readline()) and not line.endswith(_READY_LINE):
        pass


def _spawn_worker() -> _Worker:
    import subprocess

    paths = [path for path in sys.path if isinstance(path, str)]  # Imports ignore other types.
    command = [sys.executable, "-c", _WORKER_SCRIPT, *paths]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdin and process.stdout

    def kill_process() -> None:
        process.kill()
        process.wait()

    return _Worker(process.stdin, process.stdout, kill_process)


def _fork_worker() -> _Worker:
    request_read_fd, request_write_fd = os.pipe()
    response_read_fd, response_write_fd = os.pipe()
    child_pid = os.fork()
    if child_pid == 0:
        try:
            os.close(request_write_fd)  # Otherwise the child gets no EOF when the parent exits.
            os.close(response_read_fd)
            handle_requests(request_read_fd, response_write_fd)
        finally:
            os._exit(0)
    os.close(request_read_fd)
    os.close(response_write_fd)

    def kill_process() -> None:
        with suppress(OSError):  # It is gone already if SIGCHLD is ignored.
            os.kill(child_pid, signal.SIGKILL)
            os.waitpid(child_pid, 0)

    return _Worker(
        request_pipe=os.fdopen(request_write_fd, "wb"),
        response_pipe=os.fdopen(response_read_fd, "rb"),
        kill=kill_process,
    )


def handle_requests(request_fd: int, response_fd: int) -> None:
    """Run each pickled call from `request_fd` and write (value, error) to `response_fd`."""
    for signal_number in (signal.SIGINT, signal.SIGTERM):  # The parent handles these.
        signal.signal(signal_number, signal.SIG_IGN)
    with (
        suppress(EOFError, OSError),
        open(request_fd, "rb") as request_pipe,
        open(response_fd, "wb") as response_pipe,
    ):
        while True:
            pillow_settings, call = pickle.load(request_pipe)
            Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = pillow_settings
            try:
                response = pickle.dumps((call(), None))
            except Exception as error:
                response = pickle.dumps((None, error))
            response_pipe.write(response)
            response_pipe.flush()
