"""A folder's _redirects file, which Netlify, Cloudflare Pages and GitLab Pages obey.

Each line is `FROM [NAME=VALUE...] TO [STATUS[!]] [CONDITION...]`, and the first that fits counts.
A file that is there goes before the rules, but for those with a `!`.
"""

import mimetypes
import re
from dataclasses import dataclass, replace
from typing import NamedTuple
from urllib.parse import parse_qsl

from urllib3 import HTTPHeaderDict

from spider_base.plugin import Crawl, Options, Request, Response
from spider_base.text import read_lines
from spider_base.urls import resolve, site_of, target_of

# A rule with a condition, such as Country=nz, is for some visitors only, and does not fit this.
_RULE = re.compile(
    r"\s*((?:/|https?://)\S*)((?:\s+[^\s/=]+=\S*)*)\s+(\S+)(?:\s+([2-5]\d\d)(!)?)?\s*(?:\s#.*)?"
)
_PLACEHOLDER = re.compile(r":[A-Za-z]\w*")


class _Rule(NamedTuple):
    source: str  # A URL, which may have placeholders and end in *.
    query: dict[str, str]
    target: str
    status: int
    is_forced: bool

    def target_for(self, url: str) -> str | None:
        path, _, query = target_of(url).partition("?")
        values = _fit(target_of(self.source).rstrip("/").split("/"), path.split("/"))
        if values is None or site_of(url) != site_of(self.source):
            return None
        given = dict(parse_qsl(query))
        for name, wanted in self.query.items():
            if name not in given or not (wanted.startswith(":") or wanted == given[name]):
                return None
            values[wanted] = given[name]
        target = _PLACEHOLDER.sub(lambda name: values.get(name[0], name[0]), self.target)
        address, mark, fragment = target.partition("#")
        return (whole := resolve(address, url)) and whole + mark + fragment


def _fit(pattern: list[str], segments: list[str]) -> dict[str, str] | None:
    """The values of the placeholders, if the path fits. A slash at its end does not matter."""
    values: dict[str, str] = {}
    for place, wanted in enumerate(pattern):
        rest = "/".join(segments[place:])
        segment = rest.partition("/")[0]
        if wanted.endswith("*") and rest.startswith(wanted[:-1]):
            return values | {":splat": rest.removeprefix(wanted[:-1])}
        if segment and _PLACEHOLDER.fullmatch(wanted):
            values[wanted] = segment
        elif wanted != segment:
            return None
    return None if any(segments[len(pattern) :]) else values


@dataclass
class _Host:
    """Answers as the host would, for the URLs of one folder."""

    spider: Crawl
    rules: list[_Rule]

    def __post_init__(self) -> None:
        self._forced = [rule for rule in self.rules if rule.is_forced]

    def send(self, request: Request) -> Response:
        url, response = request.url, self.spider.fetcher.send(request)
        for rule in self.rules if response.status == 404 else self._forced:
            if (target := rule.target_for(url)) and not self._hides_a_fault(rule, url, target):
                response.close()
                return self._answer(request, rule.status, target)
        return response

    def _hides_a_fault(self, rule: _Rule, url: str, target: str) -> bool:
        """Whether it has one page stand in for a missing file, or would apply again and again."""
        if rule.status == 200:
            is_for_all = rule.source.endswith("*") and ":splat" not in rule.target
            return is_for_all and any(mimetypes.guess_type(url.partition("?")[0]))
        is_there = self.spider.file_for(target) or self.spider.file_for(target + "/")
        return target == url or bool(rule.target_for(target) and not is_there)

    def _answer(self, request: Request, status: int, target: str) -> Response:
        if status == 200 and self.spider.config.seeds.is_in_folder(target):
            file = replace(request, task=request.task._replace(url=target))
            return replace(self.spider.fetcher.send(file), url=request.url)
        # What the host would fetch from another site is checked there, by the rules for such links.
        status = 302 if status < 300 else status
        return Response(request.url, status, HTTPHeaderDict(Location=target), iter(()), 0)


def _rules(lines: list[str], base: str) -> list[_Rule]:
    rules = []
    for match in filter(None, map(_RULE.fullmatch, lines)):
        source, query, target, status, force = match.groups()
        if url := resolve(source, base):
            pairs = dict(each.split("=", 1) for each in query.split())
            rules.append(_Rule(url, pairs, target, int(status or 301), bool(force)))
    return rules


def setup(spider: Crawl, options: Options) -> None:
    seeds = spider.config.seeds
    hosts = {
        base: _Host(spider, _rules(read_lines(file), base))
        for base in seeds.folders
        if (file := spider.file_for(base + "_redirects"))
    }

    @spider.on_request
    def answer_as_the_host(request: Request) -> None:
        if not request.fetcher and (home := seeds.home_of(request.url)):
            request.fetcher = hosts.get(home.base)
