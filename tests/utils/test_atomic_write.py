import errno
import os

import pytest

from chainrule.utils.atomic_write import write_atomically


def write_then_raise(path, error):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        raise error


def test_full_disk_names_the_destination_and_keeps_the_old_file(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("old")
    with pytest.raises(OSError, match=r"Cannot write .*table\.csv: No space left"):
        write_then_raise(path, OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_error_about_another_file_is_unchanged(tmp_path):
    error = FileNotFoundError(errno.ENOENT, "No such file", "input.csv")
    with pytest.raises(FileNotFoundError, match=r"input\.csv"):
        write_then_raise(tmp_path / "output.csv", error)


def test_missing_directory_is_refused_on_entry(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"Cannot write .*absent"):
        write_then_raise(tmp_path / "absent" / "output.csv", AssertionError())


def test_replaced_file_keeps_its_permissions(tmp_path):
    path = tmp_path / "private.csv"
    path.touch(mode=0o600)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
