"""Keeps a crawl of public seeds away from loopback, private and link-local addresses.

A name is resolved once for each connection, and only addresses that pass are connected to.
"""

import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

from spider_base.errors import PageError
from spider_base.fetch import open_files
from spider_base.reasons import Reason
from spider_base.values import Outcome

_NAT64 = ip_network("64:ff9b::/96")
_MOST_SEEDS_LOOKED_UP = 100
Address = tuple[socket.AddressFamily, socket.SocketKind, int, str, Any]


def kind_of(host: str) -> str | None:
    """The kind of an address that is not public. A name other than localhost has none."""
    try:
        address = ip_address(host.strip("[]").partition("%")[0])
    except ValueError:
        return "loopback" if f".{host}".rstrip(".").endswith(".localhost") else None
    if isinstance(address, IPv6Address):
        inner = IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        address = inner or address.ipv4_mapped or address.sixtofour or address
    if address.is_loopback or address.is_unspecified:
        return "loopback"
    if address.is_link_local:
        return "link-local"
    return None if address.is_global and not address.is_multicast else "private"


def look_up(host: str, port: int) -> list[Address]:
    try:
        return list(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError) as error:
        open_files.raise_if_short(error)
        again = getattr(error, "errno", None) == socket.EAI_AGAIN
        raise PageError(Reason.NO_NAME_SERVER if again else Reason.NO_SUCH_HOST) from None


class Guard:
    def __init__(self, seed_hosts: Iterable[str]) -> None:
        self._lifted: set[str | None] = {None}
        self._unresolved: dict[str, None] = {}
        self._lock = threading.Lock()
        for host in dict.fromkeys(seed_hosts):
            if kind := kind_of(host):
                self._lifted.add(kind)
            else:
                self._unresolved[host.strip("[]")] = None

    def check_name(self, host: str) -> None:
        """For a host behind the proxy, whose name is not resolved here."""
        if (kind := kind_of(host)) not in self._lifted:
            raise _refused(kind)

    def addresses(self, host: str, port: int, direct: Callable[[str], bool]) -> list[Address]:
        """Those of the host's addresses that may be connected to."""
        found = look_up(host, port)
        self._lift_for(host, found)
        if not self._allowed(found):  # A resumed crawl may not have met its seeds yet.
            for seed in filter(direct, list(self._unresolved)[:_MOST_SEEDS_LOOKED_UP]):
                with suppress(PageError):
                    self._lift_for(seed, look_up(seed, port))
        if allowed := self._allowed(found):
            return allowed
        raise _refused(kind_of(found[0][4][0]))

    def _allowed(self, found: list[Address]) -> list[Address]:
        return [address for address in found if kind_of(address[4][0]) in self._lifted]

    def _lift_for(self, host: str, found: list[Address]) -> None:
        """Only a seed's first answer counts, so a public name cannot turn private later."""
        kinds = {kind_of(address[4][0]) for address in found}
        with self._lock:
            if host in self._unresolved:
                self._lifted |= set() if None in kinds else kinds
                del self._unresolved[host]


def _refused(kind: str | None) -> PageError:
    reasons = {"loopback": Reason.GUARDED_LOOPBACK, "link-local": Reason.GUARDED_LINK_LOCAL}
    return PageError(reasons.get(kind or "", Reason.GUARDED_PRIVATE), Outcome.SKIPPED)
