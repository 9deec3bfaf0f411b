"""[form:NAME]: crawls the results of a search form, for each combination of the given values."""

import math
from itertools import compress, product
from urllib.parse import quote

from spider_base.plugin import (
    Crawl,
    CrawlError,
    Options,
    Request,
)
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
            submission.apply(request)


def _values(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.splitlines()))) or ("",)
