"""Below the adapter: what is sent, and how a response's head is read.

urllib3 and http.client, left alone, re-quote the URL, take a 103 for the final answer, take an
end of file for the end of the headers, drop every header after a malformed one, and wait
forever on a drip. Their header handling is also half of a small request's CPU time.
"""

import http.client
import io
import re
import socket
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from spider_base.errors import PageError
from spider_base.gate import Waiting

if TYPE_CHECKING:
    from spider_base.fetch.adapter import Adapter

TARGET = ":target"  # Carries the request target past urllib3's quoting, among the headers.
MAX_HEAD_SIZE = 256 * 1024
LEAST_RATE = 1024  # Bytes a second, over three timeouts.
CHUNK = 1024 * 1024
_MOST_FOR_A_CHUNK = 8 * CHUNK
_MOMENT = 0.001
_STATUS_LINE = re.compile(rb"\s*HTTP/1\.(\d) +([1-9]\d\d)\b[ \t]*([^\r\n]*)")
_HEAD_END = re.compile(rb"\n\r?\n")
_FIELD = re.compile(r"\n([\w!#$%&'*+.^`|~-]+)[ \t]*:[ \t]*([^\r\n]*)", re.ASCII)
_FOLD = re.compile(r"\r?\n[ \t]+")


class StaleConnectionError(Exception):
    """The server closed a kept-alive connection as it was used again."""


class _Fields(urllib3.HTTPHeaderDict):
    """urllib3's headers, without an exception for each name that is missing."""

    def __init__(self, head: str = "") -> None:
        fields: dict[str, list[str]] = {}
        self._container = fields
        if "\n " in head or "\n\t" in head:
            head = _FOLD.sub(" ", head)
        for name, value in _FIELD.findall(head):
            fields.setdefault(name.lower(), [name]).append(value.rstrip(" \t"))

    def get(self, key: str, default: Any = None) -> Any:
        found = self._container.get(key.lower())
        return ", ".join(found[1:]) if found else default


class _Reader(io.RawIOBase):
    """A socket that refuses to drip, or to run on for ever without giving any content."""

    def __init__(self, sock: socket.socket, timeout: float) -> None:
        self._sock, self._timeout, self._left = sock, timeout, _MOST_FOR_A_CHUNK
        self._since, self._count, self._first = time.monotonic(), 0, True

    def gave_content(self) -> None:
        self._left = _MOST_FOR_A_CHUNK

    def readable(self) -> bool:
        return True

    def _receive(self, buffer: Any) -> int:
        """On a quick host the timeout is a mere moment, which tells the gate of real waits only."""
        sock, first = self._sock, self._first
        self._first = False
        if sock.gettimeout() == _MOMENT:
            with suppress(TimeoutError):
                return sock.recv_into(buffer)
            sock.settimeout(self._timeout)
            first = False
        with Waiting():
            count = sock.recv_into(buffer)
        if first and time.monotonic() - self._since < 5 * _MOMENT:
            sock.settimeout(_MOMENT)
        return count

    def readinto(self, buffer: Any) -> int:
        count = self._receive(buffer)
        self._count += count
        self._left -= count
        if self._left < 0:
            raise PageError("the answer runs on without any content")
        if count and (spent := time.monotonic() - self._since) > 3 * self._timeout:
            if self._count < spent * LEAST_RATE:
                raise PageError("too slow: under 1 KB/s", retryable=True)
            self._since, self._count = time.monotonic(), 0
        return count


class _Message(http.client.HTTPResponse):
    """Reads the head itself, and leaves the body's framing to http.client."""

    def __init__(self, connection: "_Wire", method: str) -> None:
        self.reader = _Reader(connection.sock, connection.adapter.timeout)
        self.fp = io.BufferedReader(self.reader, 64 * 1024)
        self._connection, self._method = connection, method
        self.debuglevel, self.will_close, self.chunk_left = 0, True, None
        self._head_size = 0

    def begin(self) -> None:
        self.status = 100
        while self.status < 200:
            head = self._read_head()
            if not (line := _STATUS_LINE.match(head)) or line[2] == b"101":
                raise PageError("the answer is not HTTP")
            self.version, self.status = 10 + int(line[1]), int(line[2])
            self.reason = line[3].decode("latin-1")
        self.fields = fields = _Fields(head.decode("latin-1"))

        empty = self.status in (204, 304) or self._method == "HEAD"
        self.chunked = not empty and "chunked" in fields.get("transfer-encoding", "").lower()
        lengths = {each.strip() for each in fields.get("content-length", "").split(",")}
        if len(lengths) > 1:
            raise PageError("the answer gives two lengths")
        length = lengths.pop()
        known = length.isdecimal() and len(length) < 20 and not self.chunked
        self.length = 0 if empty else int(length) if known else None
        wish = fields.get("connection", "").lower()
        kept = "close" not in wish if self.version > 10 else "keep-alive" in wish
        self.will_close = not kept or (self.length is None and not self.chunked)

    def _read_head(self) -> bytes:
        head = b""
        while True:
            data = self.fp.peek()
            if not data:
                if not head and not self._head_size:
                    raise ConnectionResetError
                raise PageError("the answer was cut off", retryable=True)
            end = _HEAD_END.search(head + data, max(len(head) - 2, 1))
            part = self.fp.read(end.end() - len(head) if end else len(data))
            head += part
            self._head_size += len(part)
            if not b"HTTP/".startswith(head.lstrip()[:5]):
                raise PageError("the answer is not HTTP")
            if self._head_size > MAX_HEAD_SIZE:
                raise PageError("the headers are larger than 256 KB")
            if end:
                return head

    def _close_conn(self) -> None:
        super()._close_conn()  # type: ignore[misc]
        if self.will_close:
            self._connection.close()


class _Wire(HTTPConnection):
    sock: Any

    def __init__(self, *arguments: Any, adapter: "Adapter", **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.adapter = adapter
        self._used = False

    def connect(self) -> None:
        self._used = False
        with Waiting():
            super().connect()

    def _new_conn(self) -> socket.socket:
        return self.adapter.connect(self, self._dns_host, self.port, is_proxy=bool(self.proxy))

    def request(  # type: ignore[override]
        self, method: str, url: str, body: bytes | None, headers: dict[str, str], **_: Any
    ) -> None:
        lines = [f"{method} {headers[TARGET]} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in headers.items() if name != TARGET]
        head = "\r\n".join(lines)
        if not head.count("\n") == head.count("\r") == len(lines) - 1:
            raise PageError("a request header holds a line break")
        if self.sock is None:
            self.connect()
        self._method = method
        data = head.encode(errors="surrogateescape") + b"\r\n\r\n" + (body or b"")
        if len(data) > 4096:  # More than a socket is sure to take at once.
            self.sock.settimeout(self.adapter.timeout)
        self.sock.sendall(data)

    def getresponse(self) -> urllib3.HTTPResponse:  # type: ignore[override]
        sent, message = time.monotonic(), _Message(self, self._method)
        try:
            message.begin()
        except ConnectionError:
            if self._used and self._method == "GET":
                raise StaleConnectionError from None
            raise
        self._used = True
        response = urllib3.HTTPResponse(
            body=message,
            headers=message.fields,
            status=message.status,
            version=message.version,
            reason=message.reason,
            preload_content=False,
            original_response=message,
            request_method=self._method,
        )
        vars(response).update(sent=sent, gave_content=message.reader.gave_content)
        return response


class _SecureWire(_Wire, HTTPSConnection):
    pass


class Pool(urllib3.HTTPConnectionPool):
    ConnectionCls: Any = _Wire

    def _get_conn(self, timeout: float | None = None) -> Any:
        return self.conn_kw["adapter"].idle.take(self) or self._new_conn()

    def _put_conn(self, conn: Any) -> None:
        if conn and conn.sock:
            self.conn_kw["adapter"].idle.put(self, conn)


class SecurePool(Pool, urllib3.HTTPSConnectionPool):
    ConnectionCls: Any = _SecureWire
