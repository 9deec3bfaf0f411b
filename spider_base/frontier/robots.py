"""Whether an origin may be asked: its robots.txt (RFC 9309).

Nothing here makes a request. `Robots.next_url` names one, and the table paces it like any other.
"""

import re
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from spider_base.config.settings import Config, Policy
from spider_base.markup.directives import product_token
from spider_base.reasons import Reason
from spider_base.urls import resolve
from spider_base.values import Attempt, Outcome, Result, Sign, Task

if TYPE_CHECKING:
    from protego import Protego

MAX_ROBOTS_SIZE = 512 * 1024
_MAX_REDIRECTS = 5
_LIFETIME = 24 * 3600
_REFUSAL_LIFETIME = 300
_AGENT_LINE = re.compile(r"(?im)^[ \t]*user[- ]?agent[ \t]*[: \t][ \t]*(\*(?![^\s#])|[\w-]*).*")


class RobotsTxt(NamedTuple):
    rules: "Protego | None" = None
    delay: float = 0
    sitemaps: tuple[str, ...] = ()


_NO_FILE = RobotsTxt()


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
    obeyed: bool
    asking: str | None
    file: RobotsTxt | None = None
    refusal: Result | None = None  # What every URL gets, as the file cannot be had.
    expires: float = float("inf")
    redirects: int = 0


class Robots:
    """Not thread-safe: the table calls it under its lock."""

    def __init__(self, config: Config, policy: Policy) -> None:
        self._config, self._root_of = config, config.seeds.root_of
        self._exempt = () if policy.folder_robots else config.seeds.folders
        self._origins: dict[str, _Origin] = {}

    def _origin(self, url: str) -> _Origin:
        if (origin := self._origins.get(root := self._root_of(url))) is None:
            obeyed = self._config.obey_robots and root not in self._exempt
            asking = root + "robots.txt" if obeyed or self._config.sitemaps else None
            origin = self._origins[root] = _Origin(obeyed, asking)
        return origin

    def next_url(self, url: str) -> str | None:
        """What has to be fetched before `url` can be judged."""
        origin = self._origin(url)
        if origin.expires < time.monotonic():
            origin.asking, origin.refusal = self._root_of(url) + "robots.txt", None
            origin.expires = float("inf")
        return origin.asking

    def file(self, url: str) -> RobotsTxt:
        return self._origin(url).file or _NO_FILE

    def refusal(self, task: Task) -> Result | None:
        origin = self._origin(task.url)
        if origin.refusal:
            return origin.refusal._replace(task=task)
        if origin.file and origin.file.rules and not origin.file.rules.can_fetch(task.url, "us"):
            return Result(task, Outcome.SKIPPED, Reason.DISALLOWED)
        return None

    def learn(self, task: Task, attempt: Attempt, file: RobotsTxt) -> Attempt:
        """Take in the answer to `next_url`. If it is no use, gives it as the task's own failure."""
        origin, answer = self._origin(task.url), attempt.result
        status, is_refused = answer.status or 0, attempt.sign is Sign.REFUSAL
        attempt = attempt._replace(for_robots=True, can_witness=False)
        if answer.location and origin.redirects < _MAX_REDIRECTS:
            origin.asking, origin.redirects = answer.location, origin.redirects + 1
            return attempt._replace(result=Result(task, Outcome.OK))
        has_failed = status >= 500 or is_refused or (status < 300 and answer.reason)
        if has_failed and not origin.file and (origin.obeyed or not status):
            origin.asking, origin.redirects = self._root_of(task.url) + "robots.txt", 0
            if status < 500 or is_refused:
                result = Result(task, answer.outcome, answer.reason, status if is_refused else None)
                return attempt._replace(result=result)
            reason = Reason.ROBOTS_FAILED + str(status)
            return attempt._replace(result=Result(task, Outcome.SKIPPED, reason))
        if not has_failed:  # Otherwise, yesterday's rules hold.
            origin.file = file if origin.obeyed else RobotsTxt(sitemaps=file.sitemaps)
        origin.asking, origin.redirects, origin.expires = None, 0, time.monotonic() + _LIFETIME
        sign = Sign.NONE if has_failed else Sign.GOOD
        return attempt._replace(result=Result(task, Outcome.OK), sign=sign, retry_after=0)

    def give_up(self, result: Result) -> None:
        """A task has failed for want of robots.txt, and for a while so do its origin's others."""
        origin = self._origin(result.url)
        if not origin.file:
            origin.asking, origin.refusal = None, result
            origin.expires = time.monotonic() + _REFUSAL_LIFETIME
