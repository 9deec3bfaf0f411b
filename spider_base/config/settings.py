"""The settings of a crawl, as one frozen Config.

Each setting is declared once, below. Its flag, its validation, the starter conf and the
reference table all come from that declaration.
"""

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from spider_base import VERSION
from spider_base.config import readers as read
from spider_base.config.seeds import Seeds, basic
from spider_base.errors import ConfigError
from spider_base.urls import without_password

Sections = Mapping[str, Mapping[str, str]]
_PASSWORD = re.compile(r"(?i)(?<!by)(?<!com)pass(word|wd|phrase|code|key|(?![a-z]))")
_NOT_IN_FORMAT_1 = "follow_url", "drop_params", "skip_views", "render"
# A job is a set of defaults, and the plug-in of the same name.
JOBS = {
    "snapshot": {},
    "check": {"external": "links", "stores": "none"},
    "warm": {
        "external": "none",
        "stores": "none",
        "sitemaps": "yes",
        "crawl_interval": "1",
        "host_threads": "2",
    },
}


@dataclass(frozen=True)
class Policy:
    """How the engine behaves where jobs differ. Plug-ins set it; users do not."""

    resume: bool = True  # An unfinished crawl is taken up again.
    cookies: bool = True  # Cookies are kept and sent.
    extra_depth: int = 0  # Levels beyond max_depth that are asked for, but lead nowhere.
    unsaved_assets: bool = True  # Assets that target_url keeps from the stores are asked for.
    unused_bodies: bool = True  # Bodies that no store or `on_page` hook gets are downloaded.
    folder_robots: bool = True  # The robots rules of a folder seed are obeyed.
    max_repeats: int = 20  # How often hooks may ask for one URL again.
    tools: re.Pattern[str] | None = None  # Page links in scope that it finds are skipped.


class Setting(NamedTuple):
    default: str
    read: Callable[[str], Any]
    help: str
    restarts: bool  # A change to it starts the crawl again from the seeds.


def _setting(default: str, read: Callable[[str], Any], help: str, restarts: bool = False) -> Any:
    return field(metadata={"setting": Setting(default, read, help, restarts)})


@dataclass(frozen=True, repr=False)
class Config:
    url_list_file: Path = _setting(
        "urls.txt", read.path, "The seeds: one URL or folder a line. - is standard input."
    )
    output_directory: Path | None = _setting(
        "output", read.path, "Where pages and reports go. {date} stands for today's date."
    )
    max_depth: int = _setting(
        "100", read.whole(0), "Most links between a seed and a page. Seeds are at 0.", True
    )
    crawl_interval: float = _setting(
        "0.1", read.seconds, "Least seconds between two requests to one host name."
    )
    crawl_timeout: float = _setting(
        "30", read.above_zero(read.seconds), "Seconds of silence before a request is given up."
    )
    target_url: re.Pattern[str] | None = _setting(
        "all", read.or_else("all", read.pattern), "Regular expression for the URLs to save.", True
    )
    thread_count: int = _setting("8", read.whole(1, 512), "Most requests in flight.")
    host_threads: int | None = _setting(
        "all", read.or_else("all", read.whole(1)), "Most requests in flight to one host name."
    )
    job: str = _setting("snapshot", read.one_of(*JOBS), "snapshot, check or warm.", True)
    site_url: str | None = _setting(
        "found",
        read.or_else("none", read.address),
        "The public address that the one seed, a folder or a server, stands for. "
        "By default, a check looks for a folder's in its canonical links, "
        "its sitemap or its own absolute links.",
    )
    scope: str = _setting(
        "host",
        read.one_of("prefix", "host", "domain", "any"),
        "prefix (the seed's folder), host (with or without www.), domain (and subdomains) or any.",
        True,
    )
    external: str = _setting(
        "assets",
        read.one_of("none", "assets", "links"),
        "What to ask for outside the scope: none, assets, or links (assets, and links' status).",
        True,
    )
    ignore_urls: tuple[str, ...] = _setting(
        "",
        read.url_parts,
        "Skip URLs that contain one of these. A host name matches whole, and re: starts a pattern.",
        True,
    )
    follow_url: re.Pattern[str] | None = _setting(
        "all",
        read.or_else("all", read.pattern),
        "Regular expression for the pages to crawl. Seeds and assets are exempt.",
        True,
    )
    drop_params: tuple[str, ...] = _setting(
        "",
        read.parameters,
        "Parameters to take out of links, with * as a wildcard. They add to the built-in tracking "
        "and session parameters, which the entry none turns off.",
        True,
    )
    skip_views: bool = _setting(
        "yes",
        read.switch,
        "Leave out sorted or filtered views of a page, and links meant for machines.",
        True,
    )
    action_links: tuple[str, ...] = _setting(
        "add-to-cart",
        read.words,
        "Skip links that do something. With credentials, the default adds logout and the like.",
        True,
    )
    max_pages: int | None = _setting(
        "none",
        read.or_else("none", read.whole(1)),
        "End the run after this many pages and their assets.",
    )
    max_time: float | None = _setting(
        "none",
        read.or_else("none", read.above_zero(read.seconds)),
        "End the run after 90 (seconds), 10m or 2h.",
    )
    max_wait: float = _setting(
        "5m", read.seconds, "Longest wait for a site that is away or turns requests down."
    )
    max_rate: int | None = _setting(
        "none",
        read.or_else("none", read.above_zero(read.size)),
        "Most bytes a second over all hosts, such as 500KB.",
    )
    max_file_size: int = _setting("2GB", read.above_zero(read.size), "Skip larger bodies.", True)
    retries: int = _setting(
        "2", read.whole(0, 100), "Further attempts after a 408, 429, 5xx or network error."
    )
    obey_robots: bool = _setting(
        "yes", read.switch, "Obey robots.txt, and nofollow in robots tags and headers.", True
    )
    sitemaps: bool = _setting(
        "no", read.switch, "Take seeds from robots.txt's sitemaps, or else /sitemap.xml.", True
    )
    render: str = _setting(
        "auto",
        read.one_of("auto", "always", "never"),
        "Draw pages in a browser: auto (those that need JavaScript), always or never.",
        True,
    )
    browser: Path | None = _setting(
        "found",
        read.or_else("found", read.program),
        "The path of Chromium, Chrome or Edge. By default it is looked for.",
    )
    user_agent: str = _setting(
        f"mini_spider/{VERSION}", read.line, "Its first word is the name for robots.txt.", True
    )
    cookies_file: Path | None = _setting(
        "none", read.or_else("none", read.path), "Cookies to start with, in Netscape format.", True
    )
    insecure_hosts: tuple[str, ...] = _setting(
        "", read.hosts, "Hosts whose certificates are not verified."
    )
    offline_copy: bool = _setting("yes", read.switch, "Build offline/ from the saved files.")
    keep_history: bool = _setting("yes", read.switch, "Move replaced bodies to history/.")
    verify_cache: bool = _setting(
        "no", read.switch, "Warm: ask again, and name what the cache still does not serve.", True
    )
    baseline: Path | None = _setting(
        "none", read.or_else("none", read.path), "Check: a file of broken links that are known."
    )
    update_baseline: bool = _setting("no", read.switch, "Check: write the baseline, and pass.")
    format: str = _setting(
        "text",
        read.one_of("text", "jsonl", "github", "junit"),
        "What standard output gets: text or jsonl, and in a check also github or junit.",
    )
    strategy: str = _setting(
        "bfs", read.one_of("bfs", "dfs", "focused"), "bfs, dfs, or focused on the topic.", True
    )
    topic: str = _setting("", str, "The words that a focused crawl looks for.", True)
    stores: tuple[str, ...] = _setting(
        "files",
        read.stores,
        "Where bodies go: files, warc, markdown, SQL and MongoDB URLs, or none.",
        True,
    )
    url_table: str | None = _setting(
        "local",
        read.or_else("local", read.redis_url),
        "A redis:// URL shares one crawl between processes.",
    )
    fresh: bool = _setting(
        "no", read.switch, "Start from the seeds, even if a crawl is unfinished."
    )

    seeds: Seeds = field(default_factory=Seeds)
    sections: Sections = field(default_factory=dict)  # All but [spider].
    secret_headers: frozenset[str] = frozenset()  # Lower-case names.
    conf: Path | None = None

    def named(self, kind: str) -> dict[str, Mapping[str, str]]:
        """The sections [kind:NAME], by name."""
        parts = ((*title.partition(":"), keys) for title, keys in self.sections.items())
        return {name: keys for first, colon, name, keys in parts if first == kind and colon}

    def error(self, place: str, cause: object) -> ConfigError:
        return config_error(self.conf, place, cause)

    @property
    def is_shallow(self) -> bool:
        """Whether the user has lowered max_depth, and so means to leave pages out."""
        return self.max_depth < int(SETTINGS["max_depth"].default)

    @property
    def has_cookies(self) -> bool:
        """Whether the user has brought some along."""
        return bool(self.cookies_file) or "cookie" in self.secret_headers

    def saves(self, url: str) -> bool:
        return self.target_url is None or bool(self.target_url.search(url))

    def secrets(self) -> tuple[str, ...]:
        """Values that a server might echo, and that must not be stored even so."""
        values = [
            text
            for title, keys in self.sections.items()
            for key, text in keys.items()
            if self._is_secret(title, key)
        ]
        for password in self.seeds.passwords.values():
            values += password.partition(":")[2], basic(password)
        return tuple(value.split()[-1] for value in values if len(value.strip()) >= 4)

    def digest(self) -> str:
        """A digest of all that decides which pages a crawl holds. No password goes into it."""
        values = {name: getattr(self, name) for name, each in SETTINGS.items() if each.restarts}
        for name in _NOT_IN_FORMAT_1:  # So a crawl that was begun in that format is resumed.
            if values[name] == SETTINGS[name].read(SETTINGS[name].default):
                del values[name]
        # Workers on one shared crawl may each have stores of their own.
        stores = () if self.url_table else map(without_password, self.stores)
        values["stores"] = sorted(re.sub(r"^sqlite:.*[/\\]", "", store) for store in stores)
        values["target_url"] = self.target_url and self.target_url.pattern
        if self.follow_url:  # A pattern's repr is cut short.
            values["follow_url"] = self.follow_url.pattern
        values["cookies_file"] = self.cookies_file and self.cookies_file.name
        values["user_agent"] = self.user_agent.replace(VERSION, "")
        for title, keys in sorted(self.sections.items()):
            values[title] = {
                key: None if title == "login" or self._is_secret(title, key) else text
                for key, text in keys.items()
            }
        return hashlib.sha256(
            "\n".join([repr(values), *sorted(self.seeds.urls)]).encode()
        ).hexdigest()

    def _is_secret(self, title: str, key: str) -> bool:
        if title.startswith(("headers", "variant")):
            return key.lower() in self.secret_headers
        return not title.startswith(("extract", "markdown")) and bool(_PASSWORD.search(key))


SETTINGS: dict[str, Setting] = {f.name: f.metadata["setting"] for f in fields(Config) if f.metadata}
LISTS = {
    name
    for name, each in SETTINGS.items()
    if each.read in (read.words, read.url_parts, read.parameters, read.hosts, read.stores)
}


def config_error(conf: Path | None, place: str, cause: object) -> ConfigError:
    return ConfigError(f"{conf}: {place}: {cause}" if conf else f"{place}: {cause}")
