"""Whether an origin may be asked: its robots.txt (RFC 9309), and whether it answers at all.

Nothing here makes a request. `Robots.next_url` names one, and the table paces it like any other.
"""

import re
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from spider_base.errors import PageError
from spider_base.reasons import Reason
from spider_base.urls import origin_of, resolve
from spider_base.values import Attempt, Outcome

if TYPE_CHECKING:
    from protego import Protego

MAX_ROBOTS_SIZE = 512 * 1024
_MAX_REDIRECTS = 5
_LIFETIME = 24 * 3600
_DOUBT_AFTER = 5  # Requests in a row without an answer, before robots.txt is asked for again.
_GIVE_UP_AFTER = 12  # The same, on an origin that serves its robots.txt and never anything else.
_AGENT_LINE = re.compile(r"(?im)^[ \t]*user[- ]?agent[ \t]*[: \t][ \t]*(\*(?![^\s#])|[\w-]*).*")


class RobotsTxt(NamedTuple):
    rules: "Protego | None" = None
    delay: float = 0
    sitemaps: tuple[str, ...] = ()


def product_token(user_agent: str) -> str:
    return re.split(r"[^\w-]", user_agent, maxsplit=1)[0].lower()


def parse_robots(body: bytes, url: str, user_agent: str) -> RobotsTxt:
    from protego import Protego  # Slow to import, and many sites have no robots.txt.

    if len(body) >= MAX_ROBOTS_SIZE:
        body = body[:MAX_ROBOTS_SIZE].rpartition(b"\n")[0]
    # Protego lets the group "mini" apply to mini_spider, so groups are matched here.
    names = {product_token(user_agent): "us", "*": "*"}
    text = body.decode("utf-8-sig", "replace").replace("\r", "\n")
    text = _AGENT_LINE.sub(lambda line: f"User-agent: {names.get(line[1].lower(), 'other')}", text)
    rules = Protego.parse(text)
    sitemaps = filter(None, (resolve(each, url) for each in rules.sitemaps))
    return RobotsTxt(rules, rules.crawl_delay("us") or 0, tuple(sitemaps))


@dataclass(slots=True)
class _Origin:
    asking: str | None
    file: RobotsTxt = RobotsTxt()
    refusal: PageError | None = None
    expires: float = float("inf")
    redirects: int = 0
    failures: int = 0
    silences: int = 0
    answered: bool = False


class Robots:
    """Not thread-safe: the table calls it under its lock."""

    def __init__(self, *, obey: bool, read: bool, retries: int) -> None:
        self._obey, self._read, self._retries = obey, obey or read, retries
        self._origins: dict[str, _Origin] = {}

    def _origin(self, url: str) -> _Origin:
        name = origin_of(url)
        origin = self._origins.get(name)
        if origin is None or origin.expires < time.monotonic():
            origin = self._origins[name] = _Origin(name + "/robots.txt" if self._read else None)
        return origin

    def next_url(self, url: str) -> str | None:
        """What has to be fetched before `url` can be judged."""
        return self._origin(url).asking

    def file(self, url: str) -> RobotsTxt:
        return self._origin(url).file

    def refusal(self, url: str) -> PageError | None:
        origin = self._origin(url)
        rules = origin.file.rules
        if rules and not origin.refusal and not rules.can_fetch(url, "us"):
            return PageError(Reason.DISALLOWED, Outcome.SKIPPED)
        return origin.refusal

    def outage(self, url: str) -> str | None:
        """Why the whole origin is refused, if it has not answered in this run."""
        origin = self._origin(url)
        return origin.refusal.reason if origin.refusal and not origin.answered else None

    def learn(self, url: str, attempt: Attempt, file: RobotsTxt) -> int:
        """Take in the answer to `next_url(url)`. Gives the number of failures, if it is retried."""
        origin, result = self._origin(url), attempt.result
        if result.location and origin.redirects < _MAX_REDIRECTS:
            origin.asking, origin.redirects = result.location, origin.redirects + 1
            return 0
        # An origin that has served pages is probably restarting, and is given longer.
        if attempt.retryable and origin.failures < self._retries * (2 if origin.answered else 1):
            origin.failures += 1
            return origin.failures
        origin.asking, origin.redirects, origin.failures = None, 0, 0
        origin.expires = time.monotonic() + _LIFETIME
        if result.status is None or (result.status < 300 and result.outcome != Outcome.OK):
            if self._obey or origin.silences >= _DOUBT_AFTER:
                origin.refusal = PageError(result.reason or "", result.outcome)
        elif result.status < 500:
            origin.file = file if self._obey else RobotsTxt(sitemaps=file.sitemaps)
        elif self._obey and not origin.answered:
            origin.refusal = PageError(Reason.ROBOTS_FAILED + str(result.status), Outcome.SKIPPED)
        return 0

    def observe(self, url: str, attempt: Attempt) -> None:
        """Note whether a request was answered, so that a host that is down costs few of them."""
        origin = self._origin(url)
        if not attempt.result.has_no_response:
            origin.silences, origin.answered = 0, True
            return
        origin.silences += 1
        if origin.silences >= _GIVE_UP_AFTER and not origin.answered:
            origin.refusal = PageError(attempt.result.reason or "")
        elif origin.silences % _DOUBT_AFTER == 0 and not origin.refusal:
            origin.asking = origin.asking or origin_of(url) + "/robots.txt"
