"""Seeds as people type them: URLs with or without a scheme, and folders."""

import base64
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from upa_url import URL

from spider_base.errors import ConfigError
from spider_base.text import counted, near, sure_of
from spider_base.urls import folder_of, host_of, netloc_of, origin_of, resolve, site_of, target_of

_CLEAN = re.compile(r"https?://[^\s@,;\"'\ufffd]+")
_FOLDER = re.compile(r"\.\.?([/\\]|$)|/(?!/)|~/|[A-Za-z]:[/\\]|\\\\")
_BARE_PATH = re.compile(r"[^./\\:]+([/\\]|$)")  # With a dot, its first part would be a host.
_REMARK = re.compile(r"\t|\s[#;]")
# A space after a host, a folder or a file name starts a remark. Elsewhere it may be in the URL.
_COMPLETE = re.compile(r"(\w+://)?[^/]+|.*/|.*\.\w{2,5}")
_HOST = re.compile(r"(?:[^/]*@)?(\[.*?\]|[^/:?#]*)(?::(\d+))?(?:[/?#]|$)")


class Home(NamedTuple):
    """A folder or a server that answers for all URLs below `base`, and below its twins."""

    base: str  # It ends in a slash, and so does `server`.
    folder: Path | None = None
    server: str | None = None

    def on_server(self, url: str) -> str:
        return f"{self.server}{target_of(url)[len(target_of(self.base)) :]}"

    def in_public(self, url: str) -> str:
        """Servers may spell a URL with their own address, or with their port on the public name."""
        server = self.server or ""
        scheme, port = server.partition(":")[0], netloc_of(server)[len(host_of(server)) :]
        for own in (server, f"{scheme}://{host_of(self.base)}{port}{target_of(server)}"):
            if url.startswith(own):
                return self.base + url[len(own) :]
        return url


@dataclass
class Seeds:
    urls: dict[str, None] = field(default_factory=dict)  # A set that keeps its order.
    homes: dict[str, Home] = field(default_factory=dict)  # By site.
    passwords: dict[str, str] = field(default_factory=dict, repr=False)  # origin -> user:password
    site_url: str | None = None
    is_address_found: bool = False  # The folder has told its `site_url`.
    empty_folders: list[Path] = field(default_factory=list)

    @property
    def folders(self) -> dict[str, Path]:
        return {home.base: home.folder for home in self.homes.values() if home.folder}

    def home_of(self, url: str) -> Home | None:
        home = self.homes.get(site_of(url)) if self.homes else None
        if home and self.site_url:
            path = target_of(url).partition("?")[0] + "/"
            return home if path.startswith(target_of(home.base)) else None
        return home

    def leaves_base(self, url: str) -> bool:
        """Whether it is on the host of `site_url`, but outside its path."""
        return bool(self.site_url) and site_of(url) in self.homes and not self.home_of(url)

    def leaves_server(self, url: str) -> bool:
        """Whether it has the name of a server's `site_url`, but goes to the public host."""
        return self.leaves_base(url) and not self.folders

    def is_in_folder(self, url: str) -> bool:
        return bool((home := self.home_of(url)) and home.folder)

    def root_of(self, url: str) -> str:
        """Where the URL's robots.txt and sitemap.xml are."""
        return home.base if (home := self.home_of(url)) else origin_of(url) + "/"

    def stand_for(self, site_url: str) -> str:
        """Let the one seed answer for this public address. Gives its base."""
        if len(self.urls) != 1:
            raise ValueError(f"it needs one seed, a folder or a server, not {len(self.urls)}")
        seed, base = self.urls.popitem()[0], _as_folder(site_url)
        home = self.homes.popitem()[1] if self.homes else Home(base, server=_as_folder(seed))
        self.homes[site_of(base)], self.site_url = home._replace(base=base), base
        self.urls[base + seed[len(home.server or home.base) :]] = None
        return base

    def describe(self) -> str:
        """As the user gave them."""
        names = [str(near(folder)) for folder in self.folders.values()]
        names += [home.server for home in self.homes.values() if home.server]
        names += [url for url in self.urls if not self.home_of(url)]
        more = f" and {counted(len(names) - 1, 'more seed')}" if names[1:] else ""
        return names[0] + (f" as {self.site_url}" if self.site_url else more)

    def add(self, text: str, base: Path) -> None:
        """Raises ValueError with the cause, which never quotes a password."""
        if _CLEAN.fullmatch(text) and (clean := resolve(text)):
            self.urls[clean] = None
            return
        if re.search(r"(?i)://.*[\s,;\"]https?://", text.partition(" #")[0]):
            raise ValueError("it holds more than one URL; give each a line of its own")
        text = _REMARK.split(text, 1)[0].strip().rstrip(",;")
        text = text.strip('"<>“”' + "'‘’" * text.startswith(("'", "‘", "’"))).strip()
        is_here = "://" not in text and os.path.isfile(base / text)  # Not a host, but a mistake.
        if (
            _FOLDER.match(text)
            or is_here
            or (_BARE_PATH.match(text) and os.path.isdir(base / text))
        ):
            self._add_folder(base / Path(sure_of(text)).expanduser())
            return
        if text.lower().startswith("file:"):
            raise ValueError("give the folder's path, not a file: URL")
        text, *rest = text.split(maxsplit=1) or [""]
        sure_of(text)
        if rest and not _COMPLETE.fullmatch(text):
            raise ValueError("a space in a URL is written %20, and a remark starts with ' #'")
        whole = text if "://" in text.partition("?")[0] else _with_scheme(text)
        url = resolve(whole)
        if url is None:
            raise ValueError("not a valid http or https URL")
        self.urls[url] = None
        if (typed := URL(whole)).username or typed.password:
            self.passwords[origin_of(url)] = unquote(f"{typed.username}:{typed.password}")

    def _add_folder(self, folder: Path) -> None:
        folder = folder.resolve()
        if not folder.is_dir():
            cures = "name its folder, or give a conf with -c and a list with --url-list-file"
            cause = f"{folder} is a file; {cures}" if folder.exists() else None
            raise ValueError(cause or f"there is no folder {folder}")
        if folder in self.folders.values():
            return
        name = re.sub("[^a-z0-9]+", "-", folder.name.lower())[:50].strip("-") or "folder"
        if site_of(f"http://{name}.localhost/") in self.homes:
            name += f"-{len(self.homes) + 1}"
        base = f"http://{name}.localhost/"
        self.homes[site_of(base)], self.urls[base] = Home(base, folder), None


def basic(password: str) -> str:
    """The Authorization header for user:password."""
    return "Basic " + base64.b64encode(password.encode()).decode()


def _as_folder(url: str) -> str:
    """Of a file's URL, its folder. /docs is taken for /docs/."""
    path = url.partition("?")[0]
    is_file = re.search(r"(/|\.[a-z]{2,5})$", path[len(origin_of(url)) :])
    return folder_of(url) if is_file else path + "/"


def _with_scheme(text: str) -> str:
    text = text.removeprefix("//")
    match = _HOST.match(text)
    if not match or text.lower().startswith("mailto:"):
        raise ValueError("not a valid http or https URL")
    host, port = match.groups()
    if not (port or "." in host or host.lower() == "localhost" or host.startswith("[")):
        hint = f"; did you mean --job {host}?" * (host in ("snapshot", "check", "warm"))
        typed = text.rpartition("@")[2].partition("?")[0]
        raise ValueError(f"{typed!r} is not a URL, and there is no such folder{hint}")
    return f"{'https' if port in (None, '443') else 'http'}://{text}"


def seeds_from(texts: Iterable[str | Path]) -> Seeds:
    """Seeds given as arguments."""
    seeds = Seeds()
    for number, text in enumerate(texts, 1):
        try:
            seeds.add(str(text.absolute()) if isinstance(text, Path) else text.strip(), Path())
        except ValueError as error:
            raise ConfigError(f"seed {number}: {error}") from None
    return seeds
