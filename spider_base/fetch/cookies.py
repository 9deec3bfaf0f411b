"""Cookies as browsers keep them (RFC 6265), within a browser's limits.

http.cookiejar follows older rules, has no limits, and goes through the whole jar for each request.
Here each registrable domain has a jar of its own.
"""

import math
import re
import threading
import time
from collections.abc import Iterable
from functools import cache, lru_cache
from http.cookiejar import http2time  # type: ignore[attr-defined]
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from urllib3 import HTTPHeaderDict

from spider_base.errors import ConfigError
from spider_base.fetch.guard import kind_of
from spider_base.text import read_lines
from spider_base.urls import host_of, target_of
from spider_base.values import Role, Task

MAX_COOKIE_SIZE = 4096
MAX_FOR_A_DOMAIN = 180
MAX_DOMAINS = 3000
_MAX_HEADER_SIZE = 7000  # Common servers refuse a header of 8 KB.
_OLDEST_KEPT = 30  # A session's cookies come first, so those that follow them make room.
_TOKEN_LENGTH = 16  # A value this long is a session or a ticket, and no choice.
_GATE = re.compile(
    "(?i)consent|(?<![a-z])age|adult|accept|agree|terms|disclaim|gate|verif|access|auth|token|key"
    "|pass|sess|sid|check|test"
)
_SWITCH = re.compile("(?i)lang|locale|curr|store|country|mobile|desktop|print|dark|theme|view|mode")
_YES = {"1", "y", "yes", "true", "on", "ok", "accept", "accepted", "agree", "agreed", "18", "21"}
_PARTS = re.compile("[/?&;=]")
_Key = tuple[str, str, str]


class Cookie(NamedTuple):
    name: str
    value: str
    domain: str
    path: str
    for_subdomains: bool
    secure: bool
    expires: float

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
    return Cookie(name, value, domain or host, path, bool(domain), "secure" in given, expires)


def _date(text: str) -> float:
    try:
        seconds = http2time(text.strip('"'))
    except (ValueError, OverflowError):
        return math.inf
    if seconds is None:  # It reads no date before 1970, and servers delete cookies with those.
        return 0 if re.search(r"\b(19[0-6]\d|000\d)\b", text) else math.inf
    return float(seconds)


def _fits(cookie: Cookie, host: str, path: str) -> bool:
    if host != cookie.domain and not (cookie.for_subdomains and host.endswith("." + cookie.domain)):
        return False
    return path == cookie.path or path.startswith(cookie.path.removesuffix("/") + "/")


def _is_choice(cookie: Cookie, urls: Iterable[str]) -> bool:
    """Whether a link has picked its value, as in ?lang=fr, and it opens no gate."""
    value = unquote(cookie.value).strip('"').lower()
    if not 0 < len(value) < _TOKEN_LENGTH or _GATE.search(cookie.name):
        return False
    if value in _YES and not _SWITCH.search(cookie.name):
        return False
    return any(value in _PARTS.split(unquote(target_of(url)).lower())[1:] for url in urls)


class Cookies:
    """A cookie that holds a link's choice, such as a language, goes only along that link's
    redirects. Otherwise it would change all the pages that happen to be fetched later."""

    def __init__(self, *, keeps_choices: bool = True) -> None:
        self._keeps_choices = keeps_choices
        self._choices: dict[str, dict[_Key, Cookie]] = {}  # By the URL that set them.
        self._jars: dict[str, dict[_Key, Cookie]] = {}
        self._lock = threading.Lock()

    def header(self, task: Task) -> str | None:
        if not (self._jars or self._choices):
            return None
        url, host = task.url, host_of(task.url)
        path, now = target_of(url).partition("?")[0], time.time()
        with self._lock:
            jar = self._jars.get(_owner(host), {})
            for earlier in task.trail.split():
                jar = jar | self._choices.get(earlier, {})
            found = [
                each for each in jar.values() if each.expires > now and _fits(each, host, path)
            ]
        if not url.startswith("https") and kind_of(host) != "loopback":
            found = [each for each in found if not each.secure]
        found.sort(key=lambda each: -len(each.path))
        return "; ".join(f"{each.name}={each.value}".removeprefix("=") for each in found) or None

    def keep(self, task: Task, headers: HTTPHeaderDict) -> None:
        is_link = not (self._keeps_choices or task.role & Role.SEED)
        choices = {}
        for cookie in filter(None, (_parse(c, task.url) for c in headers.getlist("set-cookie"))):
            if is_link and _is_choice(cookie, [task.url, *task.trail.split()]):
                choices[cookie.key] = cookie
            else:
                self._add(cookie)
        if choices and "location" in headers:
            with self._lock:
                self._choices[task.url] = dict(islice(choices.items(), _OLDEST_KEPT))
                if len(self._choices) > MAX_DOMAINS:
                    del self._choices[next(iter(self._choices))]

    def _add(self, cookie: Cookie, *, limited: bool = True) -> None:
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
            line = line.strip().removeprefix("#HttpOnly_")
            if not line or line.startswith("#"):
                continue
            try:
                parts = line.split("\t") if "\t" in line else line.split(maxsplit=6)
                domain, subdomains, folder, secure, expiry, name, *value = parts
                expires = float(expiry or 0) or math.inf
            except ValueError:
                cause = "expected the seven tab-separated fields of the Netscape format"
                raise ConfigError(f"{path}, line {number}: {cause}") from None
            text = "".join(value).encode().decode("latin-1")
            flags = subdomains.upper() == "TRUE", secure.upper() == "TRUE"
            cookie = Cookie(name, text, domain.lstrip(".").lower(), folder, *flags, expires)
            self._add(cookie, limited=False)
        if self._jars and not any(self._jars.values()):
            raise ConfigError(f"all cookies in {path} have expired; export them again")


def _is_full(jar: dict[Any, Cookie]) -> bool:
    size = sum(len(each.name) + len(each.value) + 3 for each in jar.values())
    return len(jar) > MAX_FOR_A_DOMAIN or size > _MAX_HEADER_SIZE
