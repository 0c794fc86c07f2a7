"""Atomic file writes that preserve a replaced file's metadata and never widen its permissions."""

from __future__ import annotations

import io
import os
import stat
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import IO

from quantize.errors import OutputError

_ACL_ATTRIBUTE = "system.posix_acl_access"
_SPECIAL_MODE_BITS = stat.S_ISUID | stat.S_ISGID | stat.S_ISVTX

FileStamp = tuple[int, ...]


def get_file_stamp(path: Path) -> FileStamp:
    """Return (inode, size, mtime in ns) to detect modification, or () if stat() fails."""
    try:
        file_stat = path.stat()
    except OSError:
        return ()
    return file_stat.st_ino, file_stat.st_size, file_stat.st_mtime_ns


def write_atomically(
    path: Path, data: bytes, mode: int = 0o777, stamp: FileStamp | None = None
) -> None:
    """Create or replace `path` with no permissions beyond `mode`, creating missing directories.

    A replaced file keeps its owner, mode and extended attributes. If `stamp` is given, raise
    OutputError unless the file still has that stamp and its owner can be preserved.
    """
    temporary_path = path.parent / f".quantize-{os.urandom(6).hex()}.tmp"
    try:
        old_stat = path.stat() if path.exists() else None
        if old_stat and not stat.S_ISREG(old_stat.st_mode):
            raise OutputError(f"{path}: is not a regular file")
        path.parent.mkdir(parents=True, exist_ok=True)
        initial_mode = 0o600 if old_stat else mode & 0o666
        with open(temporary_path, "xb", opener=partial(os.open, mode=initial_mode)) as file:
            file.write(data)
            if old_stat:
                file.flush()
                require_owner = stamp is not None
                _copy_metadata(path, temporary_path, old_stat, mode, require_owner)
                # The data must reach the disk before the rename does, in case of a power failure.
                os.fsync(file.fileno())
        if stamp is not None and stamp != get_file_stamp(path):
            raise OutputError(f"{path}: was changed by another program, so it was not replaced")
        _replace_file(temporary_path, path, data)
    except (FileExistsError, NotADirectoryError) as error:
        parent = next(filter(os.path.lexists, path.parents), path.parent)
        raise OutputError(f"cannot write {path}: {parent} is not a directory") from error
    except RecursionError as error:  # Path.mkdir recurses once for each missing parent.
        raise OutputError(f"cannot write {path}: too many nested directories") from error
    except OSError as error:
        raise OutputError(f"{path}: cannot be written: {error.strerror}") from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_all(stream: IO[bytes], data: bytes) -> None:
    """Write all of `data`, retrying the partial writes of an unbuffered `stream`.

    Such a stream reports a full disk only on the write that follows a partial one.
    """
    if not isinstance(stream, io.RawIOBase):
        stream.write(data)
        return
    remaining = memoryview(data)
    while remaining:
        written_count = stream.write(remaining) or 0
        remaining = remaining[written_count:]


def _replace_file(temporary_path: Path, path: Path, data: bytes) -> None:
    try:
        os.replace(temporary_path, path)
    except PermissionError:
        if os.name != "nt":
            raise
        # Windows cannot rename over an open file, such as one that backs a Pillow image.
        with open(path, "r+b") as file:
            file.write(data)
            file.truncate()


def _copy_metadata(
    old_path: Path, new_path: Path, old_stat: os.stat_result, mode_mask: int, require_owner: bool
) -> None:
    """Copy the owner, the extended attributes and the mode within `mode_mask` to `new_path`."""
    mode = stat.S_IMODE(old_stat.st_mode) & (mode_mask | _SPECIAL_MODE_BITS)
    if hasattr(os, "chown"):
        for uid, gid in ((-1, old_stat.st_gid), (old_stat.st_uid, -1)):
            with suppress(OSError):  # Only root may change the owner.
                os.chown(new_path, uid, gid)
        new_stat = new_path.stat()
        is_same_user = new_stat.st_uid == old_stat.st_uid
        is_same_group = new_stat.st_gid == old_stat.st_gid
        if require_owner and not (is_same_user and is_same_group):
            raise OutputError(f"{old_path}: was not replaced, as its owner cannot be preserved")
        if not is_same_group:
            mode &= ~stat.S_IRWXG
    if hasattr(os, "listxattr"):
        # The new file may have inherited the directory's default ACL, which the old file lacks.
        with suppress(OSError):
            os.removexattr(new_path, _ACL_ATTRIBUTE)
        for name in _list_extended_attributes(old_path):
            # Setting a security label may be forbidden, and the system has already assigned one.
            with suppress(OSError) if name.startswith("security.") else nullcontext():
                os.setxattr(new_path, name, os.getxattr(old_path, name))
    new_path.chmod(mode)


def _list_extended_attributes(path: Path) -> list[str]:
    try:
        return os.listxattr(path)
    except OSError:  # The file system does not support them.
        return []
