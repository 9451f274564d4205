"""Atomic file replacement: a reader, a crash or Ctrl-C never sees a partly written file."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield the path of an empty temporary file that replaces ``path`` if the block succeeds.

    An existing file keeps its permissions.

    Raises
    ------
    OSError
        ``path`` cannot be written. If its directory is unwritable, this is raised on entry. The
        message names ``path``, not the temporary file.
    """
    destination = Path(path).resolve()
    if destination.exists() and not destination.is_file():
        raise OSError(f"Cannot write {path}: it is not a regular file.")
    temporary_path = destination.with_name(f".{uuid.uuid4().hex[:12]}{destination.suffix}")
    try:
        temporary_path.touch(exist_ok=False)
    except OSError as error:
        raise _name_destination(error, path) from None
    try:
        if destination.exists():
            shutil.copymode(destination, temporary_path)
        mode = temporary_path.stat().st_mode
        yield temporary_path
        temporary_path.chmod(mode)  # some writers delete the file and create it again
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        temporary_path.replace(destination)
    except OSError as error:
        # The block may also read other files, whose errors name them.
        if error.errno is None or str(error.filename or temporary_path) != str(temporary_path):
            raise
        raise _name_destination(error, path) from None
    finally:
        temporary_path.unlink(missing_ok=True)


def _name_destination(error: OSError, path: str | os.PathLike[str]) -> OSError:
    return type(error)(f"Cannot write {path}: {error.strerror}.")
