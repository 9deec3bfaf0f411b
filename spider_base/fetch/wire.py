"""HTTP/1.1 on an open socket: the bytes of a request, and the head and frame of its answer.

urllib3 and http.client, left alone, quote the URL anew, take a 103 for the final answer, take an
end of file for the end of the headers, drop every header after a malformed one, and wait
forever on a drip. Their header handling is also half of a small request's CPU time.
"""

import io
import re
import socket
import ssl
import struct
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from urllib3 import HTTPHeaderDict

from spider_base.errors import PageError
from spider_base.reasons import Reason

MAX_HEAD_SIZE = 256 * 1024
LEAST_RATE = 1024  # Bytes a second, over three timeouts.
_MAX_LINE = 4096
_STATUS_LINE = re.compile(rb"\s*HTTP/1\.(\d) +([1-9]\d\d)\b")
_HEAD_END = re.compile(rb"\n\r?\n")
_FIELD = re.compile(r"\n([\w!#$%&'*+.^`|~-]+)[ \t]*:[ \t]*([^\r\n]*)", re.ASCII)
_FOLD = re.compile(r"\r?\n[ \t]+")
_CHUNK_SIZE = re.compile(rb"\s*([0-9a-fA-F]{1,16})\s*(;.*\n|$)")


def request_bytes(
    method: str, target: str, headers: Mapping[str, str], body: bytes | None
) -> bytes:
    lines = [f"{method} {target} HTTP/1.1", *[f"{name}: {headers[name]}" for name in headers]]
    head = "\r\n".join(lines)
    if not head.count("\n") == head.count("\r") == len(lines) - 1:
        raise PageError(Reason.BAD_HEADER)
    return head.encode(errors="surrogateescape") + b"\r\n\r\n" + (body or b"")


def wait_in_kernel(sock: socket.socket, timeout: float) -> None:
    """Python's own timeout polls before each send and receive, and gives up the GIL for that."""
    if type(sock) is socket.socket and sys.platform == "linux":
        limit = struct.pack("ll", *divmod(max(1000, int(timeout * 1e6)), 10**6))
        with suppress(OSError):
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, limit)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, limit)
            sock.settimeout(None)


class _Headers(HTTPHeaderDict):
    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401 (This spares an exception.)


class _Reader(io.RawIOBase):
    """A socket that refuses to drip."""

    def __init__(self, sock: socket.socket, timeout: float) -> None:
        self._sock, self._timeout, self._waited, self._count = sock, timeout, 0.0, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        began = time.monotonic()
        try:
            count = self._sock.recv_into(buffer)
        except BlockingIOError:
            raise TimeoutError from None
        self._count += count
        self._waited += time.monotonic() - began  # Our own pauses, as for max_rate, do not count.
        if count and self._waited > 3 * self._timeout:
            if self._count < self._waited * LEAST_RATE:
                raise PageError(Reason.TOO_SLOW)
            self._waited, self._count = 0, 0
        return count


class Answer:
    """Has those members of urllib3's response that are read. In the end it keeps or hangs up."""

    def __init__(
        self,
        sock: socket.socket,
        method: str,
        timeout: float,
        keep: Callable[[], None],
        hang_up: Callable[[], None],
    ) -> None:
        self.sent, self._keep, self._hang_up = time.monotonic(), keep, hang_up
        self._sock = sock
        self._file = io.BufferedReader(_Reader(sock, timeout))
        self._head_size, self.status = 0, 100
        while self.status < 200:
            head = self._read_head()
            if not (line := _STATUS_LINE.match(head)) or line[2] == b"101":
                raise PageError(Reason.NOT_HTTP)
            self.status = int(line[2])
        self.headers = headers = _fields(head.decode("latin-1"))

        empty = self.status in (204, 304) or method == "HEAD"
        self._chunked = not empty and "chunked" in headers.get("transfer-encoding", "").lower()
        length, *others = {each.strip() for each in headers.get("content-length", "").split(",")}
        if others:
            raise PageError(Reason.TWO_LENGTHS)
        known = length.isdecimal() and len(length) < 20 and not self._chunked
        self.length_remaining = 0 if empty else int(length) if known else None
        wish = headers.get("connection", "").lower()
        self._reusable = "keep-alive" in wish if line and line[1] == b"0" else "close" not in wish

    def _read_head(self) -> bytes:
        head = b""
        while data := self._file.peek():
            end = _HEAD_END.search(head + data, max(len(head) - 2, 1))
            part = self._file.read(end.end() - len(head) if end else len(data))
            head += part
            self._head_size += len(part)
            if not b"HTTP/".startswith(head.lstrip()[:5]):
                raise PageError(Reason.NOT_HTTP)
            if self._head_size > MAX_HEAD_SIZE:
                raise PageError(Reason.HEAD_TOO_LARGE)
            if end:
                return head
        raise PageError(Reason.CUT_OFF) if self._head_size else ConnectionResetError

    def stream(self, size: int, decode_content: bool) -> Iterator[bytes]:
        """The body as it was sent, in pieces of at most `size`."""
        if self._chunked:
            while length := self._chunk_size():
                yield from self._exactly(length, size)
                self._file.readline(2)
            with suppress(OSError):  # The body is whole, whatever becomes of the trailers.
                if self._file.readline(2).isspace():
                    self.length_remaining = 0
        elif self.length_remaining is None:
            yield from self._until_closed(size)
        else:
            for piece in self._exactly(self.length_remaining, size):
                self.length_remaining -= len(piece)
                yield piece

    def _until_closed(self, size: int) -> Iterator[bytes]:
        """In TLS, only close_notify shows that this was the end, unless the body shows it."""
        if hasattr(self._sock, "suppress_ragged_eofs"):
            self._sock.suppress_ragged_eofs = False
        last = b""
        try:
            while piece := self._file.read1(size):
                last = last[-100:] + piece[-100:]
                yield piece
        except ssl.SSLEOFError:
            is_packed = self.headers.get("content-encoding") in ("gzip", "deflate", "br", "zstd")
            if not (is_packed or last.rstrip().lower().endswith(b"</html>")):
                raise

    def _chunk_size(self) -> int:
        if not (line := _CHUNK_SIZE.match(self._file.readline(_MAX_LINE))):
            raise PageError(Reason.CUT_OFF)
        return int(line[1], 16)

    def _exactly(self, length: int, size: int) -> Iterator[bytes]:
        while length:
            if not (piece := self._file.read1(min(length, size))):
                raise PageError(Reason.CUT_OFF)
            length -= len(piece)
            yield piece

    def close(self) -> None:
        if not self._file.closed:
            self._file.close()
            (self._keep if self._reusable and self.length_remaining == 0 else self._hang_up)()


def _fields(head: str) -> HTTPHeaderDict:
    fields = _Headers()
    if "\n " in head or "\n\t" in head:
        head = _FOLD.sub(" ", head)
    for name, value in _FIELD.findall(head):
        fields.add(name, value.rstrip(" \t"))
    return fields
