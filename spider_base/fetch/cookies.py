"""Cookies as browsers keep them.

requests copies its whole jar for each request, accepts `Domain=.co.uk`, and sends host-only
cookies to subdomains. Here each registrable domain has a strict jar of its own.
"""

import time
from functools import cache, lru_cache
from http.cookiejar import Cookie, CookieJar, DefaultCookiePolicy
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.request import Request

from requests.cookies import create_cookie
from urllib3 import HTTPHeaderDict

from spider_base.errors import ConfigError
from spider_base.text import read_lines
from spider_base.urls import host_of


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList  # Loaded with the first cookie.

    return PublicSuffixList()


@lru_cache(maxsize=4096)
def _owner(host: str) -> str:
    is_address = host[-1:].isdigit() or host.endswith("]")
    return host if is_address else _suffixes().privatesuffix(host) or host


class _Policy(DefaultCookiePolicy):
    def set_ok(self, cookie: Cookie, request: Request) -> bool:
        foreign = _owner(cookie.domain.lstrip(".")) != _owner(host_of(request.full_url))
        return not (cookie.domain_specified and foreign) and super().set_ok(cookie, request)


class Cookies:
    def __init__(self) -> None:
        self._jars: dict[str, CookieJar] = {}

    def _jar(self, host: str) -> CookieJar:
        policy = _Policy(strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain)
        return self._jars.setdefault(_owner(host), CookieJar(policy))

    def header(self, url: str) -> str | None:
        jar = self._jars.get(_owner(host_of(url))) if self._jars else None
        if jar is None:
            return None
        request = Request(url)
        jar.add_cookie_header(request)
        return request.get_header("Cookie")

    def keep(self, url: str, headers: HTTPHeaderDict) -> None:
        response: Any = SimpleNamespace(info=lambda: headers)
        self._jar(host_of(url)).extract_cookies(response, Request(url))

    def load(self, path: Path) -> None:
        """Read a Netscape file. MozillaCookieJar wants a title line, and drops session cookies."""
        expired = False
        for number, line in enumerate(read_lines(path), 1):
            line = line.strip().removeprefix("#HttpOnly_")
            if not line or line.startswith("#"):
                continue
            try:
                parts = line.split("\t") if "\t" in line else line.split(maxsplit=6)
                domain, subdomains, folder, secure, expiry, name, *value = parts
                expires = int(float(expiry or 0)) or None
            except (ValueError, OverflowError):
                cause = "expected the seven tab-separated fields of the Netscape format"
                raise ConfigError(f"{path}, line {number}: {cause}") from None
            host, wide = domain.lstrip(".").lower(), subdomains.upper() == "TRUE"
            # http.cookiejar knows a host without a dot by this name.
            domain = "." * wide + (host if "." in host else host + ".local")
            text = "".join(value).encode().decode("latin-1")
            if expires and expires < time.time():
                expired = True
            else:
                cookie = create_cookie(name, text, domain=domain, path=folder, expires=expires)
                cookie.secure, cookie.domain_specified = secure.upper() == "TRUE", wide
                self._jar(host).set_cookie(cookie)
        if expired and not self._jars:
            raise ConfigError(f"all cookies in {path} have expired; export them again")
