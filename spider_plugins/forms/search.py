"""[form:NAME]: crawls the results of a search form, for each combination of the given values."""

import math
import threading
import time
from itertools import compress, product
from urllib.parse import quote

from crawl_thread import Crawl
from spider_base.config import readers
from spider_base.errors import CrawlError
from spider_base.fetch.client import Request, Response
from spider_base.gate import Waiting
from spider_base.page import Page
from spider_base.urls import origin_of
from spider_base.values import Role, Task
from spider_plugins import Options
from spider_plugins.forms.browse import browse
from spider_plugins.forms.fill import Submission, fields_of, fill_in

MAX_SUBMISSIONS = 100_000


def setup(spider: Crawl, options: Options) -> None:
    forms: dict[str, tuple[str, dict[str, tuple[str, ...]]]] = {}
    for name, section in spider.config.named("form").items():
        try:
            url, fields = fields_of(section)
            choices = {field: readers.lines(text) or ("",) for field, text in fields.items()}
            if math.prod(map(len, choices.values())) > MAX_SUBMISSIONS:
                raise ValueError(f"more than {MAX_SUBMISSIONS:,} combinations of values")
        except ValueError as error:
            raise spider.config.error(f"[form:{name}]", error) from None
        forms[name] = url, choices
    submissions: dict[str, Submission] = {}
    one_at_a_time = threading.Lock()

    @spider.on_start
    def submit(_: Crawl) -> None:
        for name, (url, choices) in forms.items():
            page = browse(spider.client, Submission(url), spider.config.crawl_interval)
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
        spider.table.add(submissions, Role.PAGE)

    @spider.on_request
    def post(request: Request) -> None:
        if (submission := submissions.get(request.url)) and submission.data is not None:
            submission.apply(request).send = post_and_collect

    def post_and_collect(request: Request) -> Response:
        """Where the results wait in the session, they must be fetched before the next search."""
        client = spider.client
        with Waiting(), one_at_a_time:
            response = client.send(request)
            target = Page.of(request, response).location
            if not target or "?" in target or origin_of(target) != origin_of(request.url):
                return response
            response.close()
            time.sleep(spider.config.crawl_interval)
            following = client.request(Task(target, referrer=request.url))
            request.base = target
            if response.status in (307, 308):
                submissions[request.url].apply(following)
            return client.send(following)
