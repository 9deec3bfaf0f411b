"""[form:NAME]: crawls the results of a search form, for each combination of the given values."""

import math
import threading
from itertools import compress, product
from urllib.parse import quote

from spider_base.plugin import (
    Crawl,
    CrawlError,
    Options,
    Request,
    Response,
)
from spider_base.urls import origin_of
from spider_plugins.forms.browse import browse
from spider_plugins.forms.fill import Submission, fields_of, fill_in

MAX_SUBMISSIONS = 100_000


def setup(spider: Crawl, options: Options) -> None:
    forms: dict[str, tuple[str, dict[str, tuple[str, ...]]]] = {}
    for name, section in spider.config.named("form").items():
        try:
            url, fields = fields_of(section)
            choices = {field: _values(text) for field, text in fields.items()}
            if math.prod(map(len, choices.values())) > MAX_SUBMISSIONS:
                raise ValueError(f"more than {MAX_SUBMISSIONS:,} combinations of values")
        except ValueError as error:
            raise spider.config.error(f"[form:{name}]", error) from None
        forms[name] = url, choices
    submissions: dict[str, Submission] = {}
    poster = _Poster(spider)

    @spider.on_start
    def submit(_: Crawl) -> None:
        for name, (url, choices) in forms.items():
            page = browse(spider, Submission(url))
            if page.status >= 400:
                raise CrawlError(f"[form:{name}]: {url} answered {page.status}")
            for values in product(*choices.values()):
                submission = fill_in(page, dict(zip(choices, values, strict=True)))
                # Results of a POST share one URL, so a fragment tells them apart. It leaves out
                # the values that never vary, such as a password.
                varied = compress(values, (len(each) > 1 for each in choices.values()))
                label = f"{quote(name, '')}:{','.join(quote(value, '') for value in varied)}"
                key = submission.url + ("" if submission.data is None else f"#{label}")
                submissions[key] = submission
        spider.add_urls(submissions)

    @spider.on_request
    def post(request: Request) -> None:
        if (submission := submissions.get(request.url)) and submission.data is not None:
            submission.apply(request).fetcher = poster


def _values(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.splitlines()))) or ("",)


class _Poster:
    """Where the results wait in the session, they must be fetched before the next search."""

    def __init__(self, spider: Crawl) -> None:
        self._spider, self._one_at_a_time = spider, threading.Lock()

    def send(self, request: Request) -> Response:
        spider = self._spider
        with self._one_at_a_time:
            response = spider.fetcher.send(request)
            target = response.location
            if not target or "?" in target or origin_of(target) != origin_of(request.url):
                return response
            response.close()
            following = spider.request(target, request.url)
            if response.status in (307, 308):
                Submission(target, request.data, request.headers["Content-Type"]).apply(following)
            return spider.fetcher.send(following)
