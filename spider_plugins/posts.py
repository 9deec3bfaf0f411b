"""Requests with a body, from `follow` and from [form:NAME]: their redirects, and their failures.

The answer to a POST is often a redirect to one URL that shows the session's last result. So such a
redirect is followed at once, and no other POST to that path goes in between.
"""

import threading
from contextlib import nullcontext

from spider_base.plugin import (
    MAX_HOPS,
    Crawl,
    Mode,
    Options,
    Page,
    Request,
    Response,
    Result,
    Summary,
)
from spider_base.urls import origin_of, twins_of

_FAILED, _MOST_REMEMBERED = "failed posts", 100


def setup(spider: Crawl, options: Options) -> None:
    poster = _Poster(spider)
    in_flight: set[str] = set()
    failed: list[str] = []

    @spider.on_start
    def recall(_: Crawl) -> None:
        """A resume does not send them again, so it must fail for them too."""
        earlier = spider.recall(_FAILED) or []
        if spider.mode is Mode.RESUME:
            failed.extend(earlier)
        elif earlier:
            spider.remember({_FAILED: []})

    @spider.on_request
    def take_over(request: Request) -> None:
        if request.method != "GET" and request.is_task and not request.fetcher:
            request.fetcher = poster
            in_flight.add(request.url)

    @spider.on_result
    def note(result: Result) -> None:
        if in_flight and result.url in in_flight:
            in_flight.remove(result.url)
            if result.is_failure:
                failed.append(result.url)
                spider.remember({_FAILED: failed[:_MOST_REMEMBERED]})

    @spider.on_finish
    def tell(summary: Summary) -> None:
        table = summary.table("Requests with a body that failed", "URL", "Reason", "Source")
        for result in map(spider.results.get, dict.fromkeys(failed)):
            if result and result.is_failure:
                table.add(result.url, result.reason, result.referrer)
        if table.total:
            summary.status = summary.status or 1
            summary.remarks.append(
                f"What {table.rows[0][0]} would have led to is missing. A POST that may have "
                "reached the server is sent again only with follow(..., retry=True)."
            )


class _Poster:
    def __init__(self, spider: Crawl) -> None:
        self._spider, self._one_at_a_time = spider, threading.Lock()
        self._direct: set[str] = set()  # Paths that have answered by themselves.

    def send(self, request: Request) -> Response:
        path = request.url.partition("#")[0].partition("?")[0]
        with nullcontext() if path in self._direct else self._one_at_a_time:
            response = self._follow(request)
        if response.url == request.url and response.status < 300:
            self._direct.add(path)
        return response

    def _follow(self, first: Request) -> Response:
        spider, request = self._spider, first
        for _ in range(MAX_HOPS):
            response = spider.fetcher.send(request)
            target, repeats = response.location, response.status in (307, 308)
            is_own = target and origin_of(target) in twins_of(request.url)
            if not (target and is_own and request.method != "GET") or (
                "?" in target and not repeats
            ):
                break
            response.close()
            first.retry = first.retry or (None if repeats else False)  # The POST has been taken.
            request = spider.request_for(Page(first, first.url), target)
            if repeats:
                request.method, request.data = first.method, first.data
                for name in {"Content-Type", "Origin"} & set(first.headers):
                    request.headers[name] = first.headers[name]
        return response
