import itertools
import os
import re
import time

import pytest

from loopback import answer, links, sequence
from spider_base.fetch import download

OLD, NEW = os.urandom(2_000_000), os.urandom(2_000_000)
LONG_AGO = "Mon, 01 Jan 2024 00:00:00 GMT"


def dropping(editions, most, header="ETag", heeds_if_range=True, heeds_range=True):
    """A file whose server hangs up after `most` bytes. Each request gets the next edition."""
    editions = itertools.chain(editions, itertools.repeat(editions[-1]))

    def route(visit):
        body = next(editions)
        tag = f'"{body[:4].hex()}"' if header == "ETag" else LONG_AGO
        asked = heeds_range and re.fullmatch(r"bytes=(\d+)-", visit.headers["Range"] or "")
        fits = not heeds_if_range or visit.headers["If-Range"] == tag
        start = int(asked[1]) if asked and fits else 0
        head = f"HTTP/1.1 {206 if start else 200} X\r\nContent-Type: a/b\r\n{header}: {tag}\r\n"
        head += f"Content-Range: bytes {start}-{len(body) - 1}/{len(body)}\r\n" * bool(start)
        head += f"Content-Length: {len(body) - start}\r\n\r\n"
        visit.send(head.encode() + body[start : start + most(visit)])
        visit.hang_up()

    return route


@pytest.fixture(params=[100_000, 8_000_000], autouse=True)
def _memory(request, monkeypatch):
    monkeypatch.setattr(download, "LARGE_BODY", request.param)


@pytest.mark.parametrize("header", ["ETag", "Last-Modified"])
def test_a_download_goes_on_where_it_broke_at_no_cost(site, spider, output, header):
    s = site({"/": dropping([OLD], lambda _: 300_000, header)})
    [page] = spider(s.url, retries=0).pages()
    assert (output.bodies(), len(s.asked)) == ([OLD], 7)
    assert (page.status, page.headers["Content-Length"]) == (200, "2000000")
    assert not (output.path / ".downloads").exists()


@pytest.mark.parametrize("heeds_if_range", [True, False])
def test_two_editions_are_never_spliced(site, crawl, output, heeds_if_range):
    sizes = iter([1_500_000] * 2 + [2_000_000] * 9)
    s = site({"/": dropping([OLD, NEW], lambda _: next(sizes), heeds_if_range=heeds_if_range)})
    crawl(s.url)
    assert output.bodies() == [NEW]


@pytest.mark.parametrize("options", [{"heeds_range": False}, {"header": "X-None"}])
def test_a_download_that_cannot_go_on_has_its_retries_and_no_more(site, crawl, output, options):
    s = site({"/": links("/f"), "/f": dropping([OLD], lambda _: 300_000, **options)})
    assert crawl(s.url).reasons == {("broken", "the answer was cut off"): 1}
    assert 3 <= s.asked.count("/f") <= 4


def test_a_download_goes_on_in_the_next_run(site, spider, crawl, output):
    s = site({})
    first = spider(s.url)
    s.routes["/"] = dropping(
        [OLD], lambda visit: 10**9 if visit.headers["Range"] else first.stop() or 900_000
    )
    assert first.run().stopped
    crawl(s.url)
    assert (output.bodies(), s.visits[-1].headers["Range"]) == ([OLD], "bytes=900000-")


def test_a_server_may_send_less_of_the_rest_than_was_asked(site, crawl, output):
    def capped(visit):
        start = int(visit.headers["Range"][6:-1])
        part = OLD[start : start + 500_000]
        span = f"bytes {start}-{start + len(part) - 1}/{len(OLD)}"
        return answer(part, 206, "a/b", ETag=f'"{OLD[:4].hex()}"', Content_Range=span)

    crawl(site({"/": sequence(dropping([OLD], lambda _: 900_000), capped)}).url, retries=0)
    assert output.bodies() == [OLD]


def test_max_rate_holds_over_all_hosts(site, crawl):
    sites = [site({"/": answer(bytes(100_000), kind="a/b")}) for _ in range(3)]
    began = time.monotonic()
    assert crawl(*(s.url for s in sites), max_rate="400KB").saved == 3
    assert time.monotonic() - began > 0.6
