"""Cookies as browsers keep them (RFC 6265), within a browser's limits.

http.cookiejar follows older rules, has no limits, and goes through the whole jar for each request.
Here each registrable domain has a jar of its own.
"""

import calendar
import math
import re
import threading
import time
from contextlib import suppress
from email.utils import parsedate
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from urllib3 import HTTPHeaderDict

from spider_base.errors import ConfigError
from spider_base.fetch.choices import Choices
from spider_base.fetch.guard import kind_of
from spider_base.text import read_lines
from spider_base.urls import host_of, target_of
from spider_base.values import Task

MAX_COOKIE_SIZE = 4096
MAX_FOR_A_DOMAIN = 180
MAX_DOMAINS = 3000
_MAX_HEADER_SIZE = 7000  # Common servers refuse a header of 8 KB.
_OLDEST_KEPT = 30  # A session's cookies come first, so those that follow them make room.
_Key = tuple[str, str, str]


class Cookie(NamedTuple):
    name: str
    value: str
    domain: str
    path: str
    for_subdomains: bool
    secure: bool
    expires: float
    http_only: bool

    @property
    def key(self) -> _Key:
        return self.domain, self.path, self.name


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList  # Loaded with the first cookie.

    return PublicSuffixList()


@lru_cache(maxsize=4096)
def _owner(host: str) -> str:
    is_address = host[-1:].isdigit() or host.endswith("]")
    return host if is_address else _suffixes().privatesuffix(host) or host


def _parse(line: str, url: str) -> Cookie | None:
    pair, *rest = (part.strip(" \t") for part in line.split(";"))
    name, _, value = (
        part.strip(" \t") for part in (pair if "=" in pair else "=" + pair).partition("=")
    )
    parts = (each.partition("=") for each in rest)
    given = {key.strip().lower(): text.strip() for key, _, text in parts}
    host, domain = host_of(url), given.get("domain", "").removeprefix(".").lower()
    is_own = (
        _owner(domain) == _owner(host) and f".{host}".endswith(f".{domain}") if domain else True
    )
    if not is_own or not 0 < len(name) + len(value) <= MAX_COOKIE_SIZE:
        return None
    path = given.get("path", "").strip('"')
    if not path.startswith("/"):
        path = target_of(url).partition("?")[0].rpartition("/")[0] or "/"
    if re.fullmatch(r"-?\d+", given.get("max-age", "")):
        expires = time.time() + float(given["max-age"])
    else:
        expires = _date(given.get("expires", ""))
    flags = bool(domain), "secure" in given
    return Cookie(name, value, domain or host, path, *flags, expires, "httponly" in given)


def _date(text: str) -> float:
    with suppress(ValueError, OverflowError):
        if date := parsedate(text.strip('"')):
            return calendar.timegm(date)
    return math.inf


def _fits(cookie: Cookie, host: str, path: str) -> bool:
    if host != cookie.domain and not (cookie.for_subdomains and host.endswith("." + cookie.domain)):
        return False
    return path == cookie.path or path.startswith(cookie.path.removesuffix("/") + "/")


class Cookies:
    def __init__(self, choices: Choices[Cookie] | None = None) -> None:
        self.choices = choices
        self._jars: dict[str, dict[_Key, Cookie]] = {}
        self._lock = threading.Lock()

    def header(self, task: Task) -> str | None:
        if not (self._jars or (self.choices and self.choices.any)):
            return None
        found = self.fitting(task)
        return "; ".join(f"{each.name}={each.value}".removeprefix("=") for each in found) or None

    def fitting(self, task: Task) -> list[Cookie]:
        url, host = task.url, host_of(task.url)
        path, now = target_of(url).partition("?")[0], time.time()
        with self._lock:
            jar = self._jars.get(_owner(host), {})
            if chosen := self.choices.along(task) if self.choices else ():
                jar = jar | {each.key: each for each in chosen}
            found = [
                each for each in jar.values() if each.expires > now and _fits(each, host, path)
            ]
        if not url.startswith("https") and kind_of(host) != "loopback":
            found = [each for each in found if not each.secure]
        return sorted(found, key=lambda each: -len(each.path))

    def keep(self, task: Task, headers: HTTPHeaderDict) -> None:
        for cookie in filter(None, (_parse(c, task.url) for c in headers.getlist("set-cookie"))):
            if not (
                self.choices and self.choices.hold_back(task, cookie.name, cookie.value, cookie)
            ):
                self.add(cookie)

    def add(self, cookie: Cookie, *, limited: bool = True) -> None:
        owner, key = _owner(cookie.domain), cookie.key
        with self._lock:
            jar = self._jars[owner] = self._jars.pop(owner, {})
            jar[key] = cookie
            if cookie.expires <= time.time():
                del jar[key]
            while limited and len(jar) > _OLDEST_KEPT + 1 and _is_full(jar):
                del jar[list(jar)[_OLDEST_KEPT]]
            if limited and len(self._jars) > MAX_DOMAINS:
                del self._jars[list(self._jars)[_OLDEST_KEPT]]

    def load(self, path: Path) -> None:
        """Read a Netscape file. MozillaCookieJar wants a title line, and drops session cookies."""
        for number, line in enumerate(read_lines(path), 1):
            http_only, line = "#HttpOnly_" in line, line.strip().removeprefix("#HttpOnly_")
            if not line or line.startswith("#"):
                continue
            try:
                parts = line.split("\t") if "\t" in line else line.split(maxsplit=6)
                domain, subdomains, folder, secure, expiry, name, *value = parts
                expires = max(float(expiry or 0), 0) or math.inf  # 0 or -1: for the session.
            except ValueError:
                cause = "expected the seven tab-separated fields of the Netscape format"
                raise ConfigError(f"{path}, line {number}: {cause}") from None
            if "\ufffd" in line:
                raise ConfigError(f"{path}, line {number}: its encoding is in doubt; use UTF-8")
            text = "".join(value).encode().decode("latin-1")
            flags = subdomains.upper() == "TRUE", secure.upper() == "TRUE"
            domain = domain.lstrip(".").lower()
            self.add(Cookie(name, text, domain, folder, *flags, expires, http_only), limited=False)
        if self._jars and not any(self._jars.values()):
            raise ConfigError(f"all cookies in {path} have expired; export them again")


def _is_full(jar: dict[Any, Cookie]) -> bool:
    size = sum(len(each.name) + len(each.value) + 3 for each in jar.values())
    return len(jar) > MAX_FOR_A_DOMAIN or size > _MAX_HEADER_SIZE
