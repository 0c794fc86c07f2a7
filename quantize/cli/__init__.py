"""The command line: flags, progress, messages and exit status. The only user of click and tqdm."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
from contextlib import suppress

from quantize.system_resources import configure_process


def main() -> None:
    signal.signal(signal.SIGTERM, lambda signal_number, frame: sys.exit(128 + signal_number))
    if isinstance(getattr(sys.stdout, "buffer", None), io.RawIOBase):
        # An unbuffered stdout ignores partial writes, so a full disk would truncate silently.
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(sys.stdout.buffer), sys.stdout.encoding)
    _suppress_native_stderr()
    # Imports create many objects and no garbage. gc.freeze() exempts them from later collections.
    gc.disable()
    try:
        configure_process()
        from quantize.cli.command import run_command
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    gc.freeze()
    gc.enable()
    try:
        run_command(prog_name="quantize", windows_expand_args=False)
    except SystemExit as system_exit:
        # Skip the slow interpreter shutdown: every file is already closed.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError):
                stream.flush()
        os._exit(int(system_exit.code or 0))


def _suppress_native_stderr() -> None:
    """Point descriptor 2 at the null device, and `sys.stderr` at a duplicate of the original.

    C decoders print diagnostics to descriptor 2 for errors that the command reports itself.
    """
    # On Windows, console output depends on descriptor 2 itself.
    if sys.stderr is not None and sys.platform != "win32":
        sys.stderr = open(  # noqa: SIM115
            os.dup(2), "w", buffering=1, encoding=sys.stderr.encoding, errors=sys.stderr.errors
        )
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), 2)
