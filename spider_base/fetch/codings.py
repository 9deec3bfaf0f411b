"""Removes a body's content coding, in bounded memory.

urllib3's decoders take a cut gzip, deflate or br stream for a whole one. Here it is an error.
"""

import zlib
from collections.abc import Callable, Iterator
from itertools import chain, tee
from typing import Any

import brotli

from spider_base.errors import PageError
from spider_base.messages import CHUNK
from spider_base.reasons import Reason
from spider_base.values import zstd

ACCEPT_ENCODING = "gzip, deflate, br, zstd"
_MAX_CODINGS = 5
_MAX_WITHOUT_CONTENT = 8 * CHUNK


class _Zlib:
    """This and the next give their library the interface of Zstandard's decompressor."""

    def __init__(self, window: int) -> None:
        self._stream, self.eof, self.unused_data = zlib.decompressobj(window), False, b""

    def decompress(self, data: bytes, most: int) -> bytes:
        content = self._stream.decompress(self._stream.unconsumed_tail + data, most)
        self.eof, self.unused_data = self._stream.eof, self._stream.unused_data
        return content


class _Brotli:
    def __init__(self) -> None:
        self._stream, self.eof, self.unused_data = brotli.Decompressor(), False, b""

    def decompress(self, data: bytes, most: int) -> bytes:
        content: bytes = self._stream.process(data, output_buffer_limit=most)
        self.eof = self._stream.is_finished()
        return content


# name -> a decompressor for a stream with this first byte, and the first bytes of further streams
_CODINGS: dict[str, tuple[Callable[[int], Any], bytes]] = {
    "gzip": (lambda _: _Zlib(31), b"\x1f"),
    "x-gzip": (lambda _: _Zlib(31), b"\x1f"),
    "deflate": (lambda first: _Zlib(15 if first & 0x8F == 8 else -15), b""),  # Wrapped, or raw.
    "br": (lambda _: _Brotli(), b""),
    "zstd": (lambda _: zstd.ZstdDecompressor(), b"\x28" + bytes(range(0x50, 0x60))),
}


def decoded(chunks: Iterator[bytes], content_encoding: str) -> Iterator[bytes]:
    """An unknown coding is taken for none, as servers put charsets in this header."""
    for name in reversed(content_encoding.lower().split(",")[:_MAX_CODINGS]):
        if coding := _CODINGS.get(name.strip()):
            chunks = _decompress(chunks, *coding)
    return chunks


def decoded_archive(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A .gz file that is sent as gzip. Many servers mean its own packing, which has to stay."""
    raw, copy = tee(chunks)
    content = decoded(copy, "gzip")
    start = next(content, b"")
    rest = chain([start], content) if start.startswith(b"\x1f") else raw
    del raw, copy, content  # The one that is not read would keep all chunks.
    yield from rest


def _decompress(
    chunks: Iterator[bytes], new: Callable[[int], Any], starts: bytes
) -> Iterator[bytes]:
    stream, in_vain = None, 0
    for data in chunks:
        if (in_vain := in_vain + len(data)) > _MAX_WITHOUT_CONTENT:
            raise PageError(Reason.NO_CONTENT)
        while data:
            if stream and stream.eof and data[0] not in starts:
                starts = b""  # Stray bytes after the end are harmless.
                break
            stream = new(data[0]) if stream is None or stream.eof else stream
            try:
                while not stream.eof and (content := stream.decompress(data, CHUNK)):
                    data, in_vain = b"", 0
                    yield content
            except (zlib.error, brotli.error, zstd.ZstdError):
                raise PageError(Reason.DAMAGED) from None
            data = stream.unused_data
    if stream and not stream.eof:
        raise PageError(Reason.CUT_OFF)
