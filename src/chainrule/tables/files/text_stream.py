"""A text file, gzipped or not, as a stream of decoded characters within the size limits."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from chainrule.tables.files.reader import ReadRequest
from chainrule.tables.limits import MAX_COMPRESSION_RATIO, MAX_LINE_LENGTH

_UNCHECKED_EXPANDED_SIZE = 16_000_000
_MAX_LOOKAHEAD_LENGTH = 1 << 16


class TextStream:
    """Read whole lines, with universal newlines. `open_text` creates it.

    Attributes
    ----------
    is_exhausted : bool
        Whether the latest `read_block` returned the end of the file.
    """

    def __init__(self, text: IO[str], file: IO[bytes], request: ReadRequest) -> None:
        self._text = text
        self._file = file
        self._log = request.log
        self._file_size = request.path.stat().st_size
        self._character_count = 0
        self._lookahead = io.StringIO()
        self.is_exhausted = False

    @property
    def fraction_read(self) -> float:
        """The progress through the file. It is 1 only if the stream `is_exhausted`."""
        return 1.0 if self.is_exhausted else min(self._file.tell() / self._file_size, 0.999)

    def __iter__(self) -> Iterator[str]:
        return iter(lambda: self._lookahead.readline() or self._finish_line(0), "")

    def read_block(self, min_length: int) -> str:
        """Return at least ``min_length`` characters of whole lines, unless the file ends.

        A short remainder is included, so that the last rows of a table are in one block.
        """
        block = self._lookahead.read()
        block += self._read_lines(max(min_length - len(block), 1))
        lookahead_length = min(min_length, _MAX_LOOKAHEAD_LENGTH)
        lookahead = self._read_lines(lookahead_length)
        self.is_exhausted = len(lookahead) < lookahead_length
        self._lookahead = io.StringIO("" if self.is_exhausted else lookahead)
        return block + lookahead if self.is_exhausted else block

    def skip_lines(self, line_count: int) -> None:
        """Discard the first ``line_count`` lines."""
        # Ten characters a line, so that little is read ahead of a short header.
        while line_count and (
            text := self._read_lines(min(10 * line_count, _MAX_LOOKAHEAD_LENGTH))
        ):
            *skipped_lines, remainder = text.split("\n", line_count)
            line_count -= len(skipped_lines)
            self._lookahead = io.StringIO("" if line_count else remainder)

    def _read_lines(self, min_length: int) -> str:
        text = self._text.read(min_length)
        self._count_characters(len(text))
        return text + self._finish_line(len(text) - text.rfind("\n") - 1)

    def _finish_line(self, prefix_length: int) -> str:
        """Return the rest of a line of which ``prefix_length`` characters have been read."""
        text = self._text.readline(max(MAX_LINE_LENGTH + 1 - prefix_length, 1))
        if prefix_length + len(text) > MAX_LINE_LENGTH:
            raise self._log.make_error(
                f"a line exceeds the limit of {MAX_LINE_LENGTH:,} characters"
            )
        self._count_characters(len(text))
        return text

    def _count_characters(self, character_count: int) -> None:
        self._character_count += character_count
        is_checked = self._character_count > _UNCHECKED_EXPANDED_SIZE
        if is_checked and self._character_count > MAX_COMPRESSION_RATIO * self._file.tell():
            raise self._log.make_error(
                f"it expands to over {MAX_COMPRESSION_RATIO} times its size, which is the limit."
                " Decompress it first"
            )


@contextmanager
def open_text(request: ReadRequest) -> Iterator[TextStream]:
    """Open a text file in the requested encoding, and turn decoding errors into `FileError`."""
    log = request.log
    encoding = request.options.encoding or "utf-8"
    try:
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
    except LookupError:
        raise log.make_error(f"{log.format_option('encoding', encoding)} is unknown") from None
    with request.path.open("rb") as file:
        data: Any = gzip.GzipFile(fileobj=file) if request.path.suffix.lower() == ".gz" else file
        try:
            with io.TextIOWrapper(data, "utf-8-sig" if is_utf8 else encoding) as text:
                yield TextStream(text, file, request)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise log.make_error(f"the gzip file is damaged ({error})") from None
        except UnicodeError:
            raise make_encoding_error(request) from None


def make_encoding_error(request: ReadRequest) -> ValueError:
    """Return the error for a file that is not text in the requested encoding."""
    log = request.log
    encoding = request.options.encoding or "utf-8"
    examples = [name for name in ("cp1252", "utf-16", "utf-8") if name != encoding][:2]
    options = " or ".join(log.format_option("encoding", name) for name in examples)
    return log.make_error(f"it is not {encoding} text. Give its encoding, such as {options}")
