"""Validation of a command's output paths, before any work is done."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path


def validate_output_path(path: Path, other_paths: Iterable[Path | None], suffix: str = "") -> None:
    """Refuse a path that cannot be written, or that would replace an unrelated file.

    Parameters
    ----------
    path : Path
    other_paths : iterable of Path or None
        The command's inputs, and its other outputs.
    suffix : str
        The suffix of this kind of output. An existing file with another suffix is not replaced.
    """
    for other_path in filter(None, other_paths):
        is_link = path.exists() and other_path.exists() and path.samefile(other_path)
        if is_link or path.resolve() == other_path.resolve():
            raise ValueError(f"Cannot write {path}: this command also uses it as {other_path}.")
    if path.exists():
        if not path.is_file() or not os.access(path, os.W_OK):
            raise OSError(f"Cannot write {path}: it is not a writable file.")
        if not path.name.lower().endswith(suffix):
            raise ValueError(f"Cannot write {path}: it exists, and is not a {suffix} file.")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror}.") from None
