"""The one reader of text: bytes in, lines out, none dropped."""

import codecs
import math
from collections.abc import Iterable, Iterator, Sequence
from io import BufferedIOBase
from itertools import chain
from pathlib import Path

import webencodings

from s2s_export.errors import InputError, OptionError
from s2s_export.text.compression import open_content

MAX_LINE_CHARACTERS = 100_000
_CUT_CHARACTERS = MAX_LINE_CHARACTERS + 2  # still too long without a last CR
_BLOCK_BYTES = 1 << 18


def read_lines(path: Path, encoding: str = "utf-8") -> list[str]:
    with open_content(path) as content:
        return list(chain.from_iterable(read_blocks(content.stream, str(path), encoding)))


def read_blocks(
    stream: BufferedIOBase, name: str, encoding: str = "utf-8", cut_long: bool = False
) -> Iterator[list[str]]:
    """Yields the lines that have arrived so far, so that a pipe is answered without waiting for more.

    Only LF and CRLF end a line. A byte-order mark overrides `encoding`. With `cut_long`, a line past the
    limit is not refused but cut just past it, for the caller to skip.
    """
    count, rest = 0, ""
    try:
        for text in _decoded(stream, encoding):
            *lines, rest = (rest + text).replace("\r\n", "\n").split("\n")
            if count == 0 and not lines and len(rest) > MAX_LINE_CHARACTERS:
                refuse_bare_carriage_returns(rest, name)
            for number, line in enumerate([*lines, rest.removesuffix("\r")], count + 1):
                _check_line(line, name, number, cut_long)
            count, rest = count + len(lines), rest[:_CUT_CHARACTERS]
            if lines:
                yield [line[:_CUT_CHARACTERS] for line in lines]
    except UnicodeError as error:
        raise _undecodable(error, name, count) from error
    if count == 0:
        refuse_bare_carriage_returns(rest, name)
    if rest:
        yield [rest.removesuffix("\r")]


def read_document(stream: BufferedIOBase, name: str, encoding: str) -> str:
    """Reads a whole file in a format whose lines mean nothing and may have any length."""
    parts: list[str] = []
    try:
        parts.extend(_decoded(stream, encoding))
    except UnicodeError as error:
        raise _undecodable(error, name, sum(part.count("\n") for part in parts)) from error
    return "".join(parts)


def _undecodable(error: UnicodeError, name: str, earlier_lines: int) -> InputError:
    if not isinstance(error, UnicodeDecodeError):
        return InputError(f"{name}: {error}")
    number = earlier_lines + error.object.count(b"\n", 0, error.start) + 1
    return InputError(
        f"{name}, line {number}: not valid text in its encoding; save it as UTF-8, "
        "or name its encoding, as in --encoding windows-1252"
    )


def _decoded(stream: BufferedIOBase, encoding: str) -> Iterable[str]:
    try:
        "".encode(encoding)
    except LookupError as error:
        raise OptionError(f"unknown encoding {encoding!r}") from error
    chunks, head = iter(lambda: stream.read1(_BLOCK_BYTES), b""), b""
    while len(head) < len(codecs.BOM_UTF8) and b"\n" not in head and (chunk := next(chunks, b"")):
        head += chunk
    # On a first line this short, webencodings would wait for more, and the line's writer for us.
    if len(head) < len(codecs.BOM_UTF8) and b"\n" in head:
        return codecs.iterdecode(chain([head], chunks), encoding)
    codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
    texts: Iterable[str] = webencodings.iter_decode(chain([head], chunks), codec, errors="strict")[0]
    return texts


def _check_line(line: str, name: str, number: int, cut_long: bool) -> None:
    if len(line) > MAX_LINE_CHARACTERS and not cut_long:
        raise InputError(f"{name}, line {number}: longer than {MAX_LINE_CHARACTERS:,} characters")
    if "\0" in line:
        raise InputError(
            f"{name}, line {number}: holds a NUL byte; if the file is UTF-16, pass --encoding utf-16le"
        )


def refuse_bare_carriage_returns(text: str, name: str) -> None:
    if "\r" in text.rstrip("\r"):
        raise InputError(f"{name}: its lines end with CR alone; save it with LF or CRLF line ends")


def spread[T](items: Sequence[T], most: int) -> list[T]:
    """Returns an evenly spaced sample, because a corpus may be sorted."""
    return list(items[:: max(1, math.ceil(len(items) / most))])
