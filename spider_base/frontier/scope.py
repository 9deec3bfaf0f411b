"""Which links become tasks. Every rule here depends on the URL and the way to it, never on time."""

import re
from collections import Counter
from collections.abc import Iterable

from spider_base.config.settings import Config, Policy
from spider_base.reasons import Reason
from spider_base.urls import (
    MAX_URL_LENGTH,
    folder_of,
    host_of,
    matches,
    resolve,
    site_of,
    target_of,
)
from spider_base.values import ASSET_ROLES, FIRST, MAX_HOPS, Kind, Role, Task, Tier

MAX_REPEATS = 4

_HOST_SHAPED = re.compile(r"(?i)([\w-]+\.)+[\w-]+")
_STATIC = re.compile(r"(?i)[^?]*\.(png|gif|jpe?g|svg|webp|ico|css|js|woff2?)(\?|$)")
_ROLES: dict[str, int] = {**ASSET_ROLES, Kind.SITEMAP: Role.SITEMAP}
_LEAVES = Kind.ASSET, Kind.IMAGE, Kind.SCRIPT, Kind.GUESS  # Assets that lead to no page.
_LEFT: dict[str, str] = {Kind.DROPPED: Reason.DROPPED, Kind.VIEW: Reason.VIEW}


def step(source: Task, kind: str) -> tuple[int, int]:
    """The depth and hops of a link of this kind."""
    if kind == Kind.REDIRECT or kind in _ROLES:
        return source.depth, source.hops + 1
    if kind == Kind.LISTED and source.depth == 0:
        return 0, 0
    return source.depth + 1, 0


def is_trap(url: str) -> bool:
    if len(url) > MAX_URL_LENGTH or "%" + "25" * MAX_REPEATS in url:  # It holds itself, escaped.
        return True
    path, _, query = target_of(url).partition("?")
    for parts in (path.split("/"), re.split("[&;?]", query) if query else ()):
        repeats = len(parts) - len(set(parts)) >= MAX_REPEATS and Counter(filter(None, parts))
        if repeats and max(repeats.values()) > MAX_REPEATS:
            return True
    return False


class Scope:
    def __init__(self, config: Config, policy: Policy, *, saves: bool = True) -> None:
        self._config, self._last_depth = config, config.max_depth + policy.extra_depth
        self._only_saved_assets = saves and not policy.unsaved_assets
        self._seeds, self._folder_robots = config.seeds, policy.folder_robots
        self._folders: dict[str, Counter[str]] = {}  # site -> the seeds' folders on it
        for url in config.seeds.urls:
            self.add(url)
        self._tools = policy.tools
        own = {e: re.compile(e[3:].strip()) for e in config.ignore_urls if e[:3].lower() == "re:"}
        plain = _any_of(_ignore_pattern(entry) for entry in config.ignore_urls if entry not in own)
        self._ignored = [*own.values(), *filter(None, [plain])]
        # An action's word starts or ends a path segment, a parameter's name or its value.
        words = "|".join(re.escape(word).replace(r"\-", "[-_]") for word in config.action_links)
        self._acts = _any_of(
            [rf"[/?&;=](?i:{words})(?![a-z])", rf"(?:[-_.]|(?=[A-Z]))(?i:{words})(?:[/?&;=.]|$)"]
            if words
            else []
        )

    def add(self, url: str, moved_from: str | None = None) -> bool:
        """Take in a seed, or the place that it moved to. True if the scope changed."""
        known = self.contains(url)
        folders = self._folders.setdefault(site_of(url), Counter())
        if self._config.scope != "prefix":
            return not known
        if moved_from == url + "/":  # The site spells its folders without a slash.
            return False
        if moved_from and url == moved_from + "/":  # The seed was a folder, typed without one.
            folders -= Counter([_prefix_of(moved_from)])
            known = False
        folders[_prefix_of(url)] += 1
        return not known

    def contains(self, url: str) -> bool:
        scope, site = self._config.scope, site_of(url)
        if self._seeds.site_url and scope != "any" and self._seeds.leaves_base(url):
            return False
        if scope == "host":
            return site in self._folders
        if scope == "prefix":  # /docs is in the folder /docs/.
            path, folders = target_of(url).partition("?")[0] + "/", self._folders.get(site, ())
            return any(path[: end + 1] in folders for end, c in enumerate(path) if c == "/")
        while scope == "domain" and site and site not in self._folders:
            site = site.partition(".")[2]
        return bool(site)

    def seed(self, url: str, role: int, priority: float, depth: int = 0) -> Task:
        task = Task(url, depth=depth, role=role, priority=priority)
        refusal = Reason.IGNORED if self._is_ignored(url) else None
        if role == Role.GUESS and self._is_action(url):
            refusal = Reason.ACTION_LINK
        return task._replace(tier=Tier.SKIPPED, refusal=refusal) if refusal else task

    def admit(self, source: Task, kind: str, url: str, score: float = 0) -> Task:
        """The task for one link of `source`. A refused link is a task of the tier SKIPPED."""
        depth, hops = step(source, kind)
        role = source.role if kind == Kind.REDIRECT else _ROLES.get(kind, Role.PAGE)
        tier = self._tier(source, url, role)
        # A page outside the scope leads to its assets and back inside, but no further out.
        outside = tier == Tier.SKIPPED or (source.tier != Tier.INSIDE != tier and not hops)
        refusal = Reason.OUT_OF_SCOPE if outside else self._refusal(source, kind, url)
        if not refusal and tier == Tier.INSIDE and role & ~Role.COOKIE == Role.PAGE:
            refusal = self._page_refusal(kind, url)
        priority = FIRST if hops else max(-score, FIRST / 2) or depth
        return Task(
            url, Tier.SKIPPED if refusal else tier, depth, hops, role, priority, source.url, refusal
        )

    def _tier(self, source: Task, url: str, role: int) -> int:
        if self.contains(url):
            return Tier.INSIDE
        is_own = site_of(url) in self._folders and not self._seeds.leaves_base(url)
        if role & Role.SITEMAP and is_own:
            return Tier.INSIDE
        # robots.txt may name a sitemap on another host, whose parts are then there too.
        is_named = role & Role.SITEMAP and (
            source.url.endswith("/robots.txt")
            or (source.role & Role.SITEMAP and site_of(source.url) == site_of(url))
        )
        is_needed = role & (Role.ANY_ASSET | Role.SITEMAP)
        if is_named or (is_needed and (is_own or self._config.external != "none")):
            return Tier.OUTSIDE
        return Tier.STATUS if self._config.external == "links" else Tier.SKIPPED

    def _refusal(self, source: Task, kind: str, url: str) -> str | None:
        config = self._config
        depth, hops = step(source, kind)
        if kind in _LEFT:
            return _LEFT[kind]
        if config.skip_views and (
            kind == Kind.MACHINE or (kind == Kind.FEED and not source.role & Role.SEED)
        ):
            return Reason.FOR_MACHINES
        if (kind == Kind.NOFOLLOW and config.obey_robots) and (
            self._folder_robots or not self._seeds.is_in_folder(source.url)
        ):
            return Reason.NOFOLLOW
        if self._is_ignored(url):
            return Reason.IGNORED
        if depth > self._last_depth or (source.depth > config.max_depth and kind != Kind.REDIRECT):
            return Reason.TOO_DEEP
        if hops > MAX_HOPS:
            return Reason.TOO_MANY_REDIRECTS if kind == Kind.REDIRECT else Reason.NESTED_TOO_DEEPLY
        if is_trap(url):
            return Reason.TRAP
        if self._is_action(url):
            return Reason.ACTION_LINK
        if kind in _LEAVES and self._only_saved_assets and not config.saves(url):
            return Reason.NOT_A_TARGET
        return None

    def _page_refusal(self, kind: str, url: str) -> str | None:
        """Rules for pages in scope, from which seeds, assets and sitemaps are exempt."""
        if (wanted := self._config.follow_url) and not matches(wanted, url):
            return Reason.NOT_FOLLOWED
        if self._tools and kind in (Kind.PAGE, Kind.NOFOLLOW) and matches(self._tools, url):
            return None if self._seeds.is_in_folder(url) else Reason.TOOL
        return None

    def _is_action(self, url: str) -> bool:
        """To read a file does nothing, whatever its name."""
        is_named = self._acts and self._acts.search(target_of(url))
        return bool(is_named and not _STATIC.match(url) and not self._seeds.is_in_folder(url))

    def _is_ignored(self, url: str) -> bool:
        return bool(self._ignored) and any(matches(each, url) for each in self._ignored)


def _prefix_of(seed: str) -> str:
    """Its folder. /docs is taken for /docs/, as nobody asks for a prefix to get the whole host."""
    path = target_of(seed).partition("?")[0]
    return path + "/" if re.fullmatch(r"/[^/.]+", path) else target_of(folder_of(seed))


def _ignore_pattern(entry: str) -> str:
    as_url = resolve(f"http://{entry}/") if _HOST_SHAPED.fullmatch(entry) else None
    if as_url is None:
        return re.escape(entry)
    # The entry may be a file name as well, so it is looked for in the whole URL.
    spellings = f"{re.escape(entry)}|{re.escape(host_of(as_url))}"
    return rf"(?<![\w-])(?i:{spellings})(?![\w-]|\.\w)"


def _any_of(patterns: Iterable[str]) -> re.Pattern[str] | None:
    joined = "|".join(patterns)
    return re.compile(joined) if joined else None
