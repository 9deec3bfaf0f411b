"""Connects to whichever of a host's addresses answers first (RFC 8305, Happy Eyeballs)."""

import errno
import os
import selectors
import socket
import time
from itertools import chain, zip_longest

from spider_base.fetch.guard import Address

HEAD_START = 0.25  # Seconds that an address gets before the next is tried beside it.
_MOST_AT_ONCE = 2


def connect(addresses: list[Address], timeout: float) -> socket.socket:
    first = [each for each in addresses if each[0] == addresses[0][0]]
    others = [each for each in addresses if each[0] != addresses[0][0]]
    left = list(filter(None, chain(*zip_longest(first, others))))
    racing: list[socket.socket] = []
    give_up = time.monotonic() + timeout
    error: OSError = TimeoutError()
    try:
        while (left or racing) and (time_left := give_up - time.monotonic()) > 0:
            try:
                if left:
                    if len(racing) == _MOST_AT_ONCE:
                        racing.pop().close()  # The first keeps its place, as it may be just slow.
                    racing.append(_start(left.pop(0)))
                wait = HEAD_START * len(racing) ** 2 if left else time_left
                if sock := _next_done(racing, min(wait, time_left)):
                    sock.settimeout(timeout)
                    return sock
            except OSError as failure:
                error = failure
        raise TimeoutError if racing else error
    finally:
        for sock in racing:
            sock.close()


def _start(address: Address) -> socket.socket:
    sock = socket.socket(*address[:3])
    try:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setblocking(False)
        if (code := sock.connect_ex(address[4])) not in (0, errno.EINPROGRESS, errno.EWOULDBLOCK):
            raise OSError(code, os.strerror(code))
    except OSError:
        sock.close()
        raise
    return sock


def _next_done(racing: list[socket.socket], seconds: float) -> socket.socket | None:
    """Takes it out of the race. Raises if it has failed."""
    with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
        for sock in racing:
            selector.register(sock, selectors.EVENT_WRITE, sock)
        ready = selector.select(seconds)
    if not ready:
        return None
    sock = racing.pop(racing.index(ready[0][0].data))
    if code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        sock.close()
        raise OSError(code, os.strerror(code))
    return sock
