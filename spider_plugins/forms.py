"""[form:NAME]: crawls the results of a search form, for each combination of the given values."""

import math
from itertools import product
from urllib.parse import quote

from crawl_thread import Crawl
from spider_base import settings
from spider_base.browse import browse
from spider_base.errors import CrawlError
from spider_base.forms import Submission, fields_of, fill_in
from spider_base.http.client import Request
from spider_base.values import Role
from spider_plugins import Options

MAX_SUBMISSIONS = 100_000


def setup(spider: Crawl, options: Options) -> None:
    forms: dict[str, tuple[str, dict[str, tuple[str, ...]]]] = {}
    for name, section in spider.config.named("form").items():
        try:
            url, fields = fields_of(section)
            choices = {field: settings.lines(text) or ("",) for field, text in fields.items()}
            if math.prod(map(len, choices.values())) > MAX_SUBMISSIONS:
                raise ValueError(f"more than {MAX_SUBMISSIONS:,} combinations of values")
        except ValueError as error:
            raise spider.config.error(f"[form:{name}]", error) from None
        forms[name] = url, choices
    submissions: dict[str, Submission] = {}

    @spider.on_start
    def submit(_: Crawl) -> None:
        for name, (url, choices) in forms.items():
            page = browse(spider.client, Submission(url), spider.config.crawl_interval)
            if page.status >= 400:
                raise CrawlError(f"[form:{name}]: {url} answered {page.status}")
            for values in product(*choices.values()):
                submission = fill_in(page, dict(zip(choices, values, strict=True)))
                # Results of a POST share one URL, so a fragment tells them apart.
                label = quote(f"{name}:{','.join(quote(value, '') for value in values)}", ":,%")
                key = submission.url + ("" if submission.data is None else f"#{label}")
                submissions[key] = submission
        spider.table.add(submissions, Role.PAGE)

    @spider.on_request
    def post(request: Request) -> None:
        if submission := submissions.get(request.url):
            submission.apply(request)
