"""A page's links -> the tasks to offer to the frontier.

Most links were offered before from as near, and cost one lookup. Not thread-safe: the table
calls this under its lock.
"""

import math
from collections.abc import Iterable

from spider_base.config.settings import Config
from spider_base.frontier.rows import Frontier
from spider_base.frontier.scope import Scope, step
from spider_base.payload import Payload
from spider_base.reasons import Reason
from spider_base.values import FIRST, Kind, Links, Role, Task, Tier

MAX_REMEMBERED = 100_000
Way = tuple[float, int, float]  # Depth, hops, and the score turned round: less is better.
_FAR: Way = (math.inf, 0, 0)


class Offers:
    def __init__(self, config: Config, scope: Scope, frontier: Frontier) -> None:
        self._config, self._scope, self._frontier = config, scope, frontier
        self._offered: dict[str, dict[str, Way]] = {kind: {} for kind in Kind}
        self._mapped: set[str] = set()  # Origins whose sitemaps were offered.
        self.seed_moves: set[tuple[str, str]] = set()
        self._moves_read = self._resets = 0

    def of_links(self, source: Task, links: Links, set_cookie: bool | None = None) -> list[Task]:
        """`set_cookie` tells of a response just in. It is None for links that were stored."""
        self.catch_up()
        offers = []
        for kind, urls in links.found.items():
            if kind == Kind.REDIRECT:
                offers += [self._redirect(source, url, set_cookie) for url in urls]
                continue
            if source.role & ~Role.COOKIE == Role.GUESS:
                continue  # Nothing links to it, so what it links to is no part of the crawl either.
            offered, (depth, hops) = self._offered[kind], step(source, kind)
            if len(offered) > MAX_REMEMBERED:
                offered.clear()
            way: Way = depth, hops, 0
            if links.scores:
                ways: dict[str, Way] = {u: (depth, hops, -links.scores.get(u, 0)) for u in urls}
                news = {
                    url: way for url, way in ways.items() if _beats(way, offered.get(url, _FAR))
                }
            else:
                news = {url: way for url in urls if offered.get(url, _FAR) > way}
            for url in links.payloads.keys() & urls.keys() if links.payloads else ():
                news.pop(url, None)
                offers.append(self._with_payload(source, kind, url, links))
            goes_far = source.tier == Tier.INSIDE and source.depth <= self._config.max_depth
            if goes_far and (kind != Kind.FEED or source.role & Role.SEED):
                offered.update(news)  # From any other page, the same link may get further.
            offers += [self._scope.admit(source, kind, url, -way[2]) for url, way in news.items()]
        return offers

    def _with_payload(self, source: Task, kind: str, url: str, links: Links) -> Task:
        """Paging by POST stays at one depth, or max_depth would end it."""
        is_sent = Payload.unpack(links.payloads[url]).method != "GET"
        if is_sent and url.partition("#")[0] == source.url.partition("#")[0] != source.url:
            source = source._replace(depth=source.depth - 1)
        offer = self._scope.admit(source, kind, url, links.scores.get(url, 0))
        if is_sent and offer.tier in (Tier.OUTSIDE, Tier.STATUS):
            offer = offer._replace(tier=Tier.SKIPPED, refusal=Reason.OUT_OF_SCOPE)
        return offer._replace(payload=links.payloads[url])

    def _redirect(self, source: Task, url: str, set_cookie: bool | None) -> Task:
        """A chain that has set a cookie may come back to each URL once."""
        if source.role & Role.SEED and (url, source.url) not in self.seed_moves:
            self._frontier.add_seed_move(url, source.url)
            self.catch_up()
        if set_cookie:
            source = source._replace(role=source.role | Role.COOKIE)
        trail = [*source.trail.split(), source.url]
        returns = set_cookie is not None and source.role & Role.COOKIE and trail.count(url) == 1
        offer = self._scope.admit(source, Kind.REDIRECT, url)
        revisit = bool(returns) and offer.tier != Tier.SKIPPED
        payload = source.payload and Payload(meta=Payload.unpack(source.payload).meta).pack()
        return offer._replace(trail=" ".join(trail), payload=payload, revisit=revisit)

    def of_sitemaps(self, seed: Task, named: Iterable[str]) -> list[Task]:
        """Once for each origin: the sitemaps that its robots.txt names, or else the usual one."""
        root = self._config.seeds.root_of(seed.url)
        if root in self._mapped:
            return []
        self._mapped.add(root)
        offers = [self._scope.admit(Task(root + "robots.txt"), Kind.SITEMAP, u) for u in named]
        if all(offer.tier == Tier.SKIPPED for offer in offers):
            offers += [self._scope.seed(root + "sitemap.xml", Role.SITEMAP | Role.GUESS, FIRST)]
        return offers

    def catch_up(self) -> None:
        """Widen the scope by seeds that moved, and forget offers that no longer tell."""
        frontier = self._frontier
        if len(frontier.seed_moves) == self._moves_read and frontier.resets == self._resets:
            return
        moves = frontier.seed_moves[self._moves_read :]
        self.seed_moves.update(moves)
        widened = [self._scope.add(*move) for move in moves]
        if any(widened) or frontier.resets != self._resets:
            for offered in self._offered.values():
                offered.clear()
        self._moves_read, self._resets = self._moves_read + len(moves), frontier.resets


def _beats(way: Way, known: Way) -> bool:
    return way[:2] < known[:2] or way[2] < known[2]
