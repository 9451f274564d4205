"""A cache of object code on disk, so that a new process need not compile its kernels again.

The directory is ``CHAINRULE_CACHE_DIR``, or else the user's cache directory. An empty value turns
the cache off. A failure to read or write the cache only means that a kernel is compiled.
"""

import functools
import hashlib
import logging
import os
import stat
from pathlib import Path

import platformdirs

logger = logging.getLogger(__name__)

MAX_ENTRY_COUNT = 4000  # of about 4 KB each
_SUFFIX = ".kernel"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _get_directory() -> Path | None:
    return _open_directory(os.environ.get("CHAINRULE_CACHE_DIR"))


@functools.cache
def _open_directory(configured_path: str | None) -> Path | None:
    """Create and trim the directory. Return None if it is disabled, unusable or not private."""
    if configured_path == "":
        return None
    directory = Path(configured_path or platformdirs.user_cache_dir("chainrule")) / "kernels"
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = directory.stat()
        # Entries are executed, so nobody else may be able to write them.
        if os.name == "posix" and (
            status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        ):
            logger.warning("Not caching kernels in %s: other users can write to it.", directory)
            return None
        _remove_oldest_entries(directory)
    except OSError as error:
        logger.info("Not caching kernels in %s: %s", directory, error)
        return None
    return directory.absolute()


def _remove_oldest_entries(directory: Path) -> None:
    names = [name for name in os.listdir(directory) if name.endswith(_SUFFIX)]
    if len(names) > MAX_ENTRY_COUNT:
        paths = sorted((directory / name for name in names), key=os.path.getmtime)
        for path in paths[: -MAX_ENTRY_COUNT // 2]:
            path.unlink(missing_ok=True)


def _compute_checksum(key: str, object_code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + object_code).digest()


def read_entry(key: str) -> bytes | None:
    """Return the object code stored under ``key``, or None if it is missing or damaged."""
    directory = _get_directory()
    if directory is None:
        return None
    try:
        content = (directory / f"{key}{_SUFFIX}").read_bytes()
    except OSError:
        return None
    object_code = content[_CHECKSUM_BYTES:]
    return object_code if content[:_CHECKSUM_BYTES] == _compute_checksum(key, object_code) else None


def write_entry(key: str, object_code: bytes) -> None:
    """Store ``object_code``. The write need not be atomic, since readers verify a checksum."""
    directory = _get_directory()
    if directory is None:
        return
    try:
        content = _compute_checksum(key, object_code) + object_code
        (directory / f"{key}{_SUFFIX}").write_bytes(content)
    except OSError as error:
        logger.info("Cannot write to the kernel cache: %s", error)
