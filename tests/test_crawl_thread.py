import hashlib
import itertools
import random
import shutil
import threading
import time

import pytest
import responses
from urllib3 import HTTPHeaderDict

import crawl_thread
from loopback import answer, links, moved, raw, tagged, text
from mini_spider import CrawlError, Outcome, PageError, Response
from spider_base.fetch import download

HOME = "https://a.test/"


@pytest.fixture
def web():
    """Pages above the adapter, by URL."""
    with responses.RequestsMock(assert_all_requests_are_fired=False) as mock:

        def serve(pages):
            for url, body in pages.items():
                url = url if "://" in url else HOME + url
                mock.get(url, body, content_type="text/html")
                mock.get("/".join(url.split("/")[:3]) + "/robots.txt", status=404)
            return lambda: sorted(
                c.request.url for c in mock.calls if "robots" not in c.request.url
            )

        yield serve


def test_a_page_is_saved_byte_for_byte_and_recorded(web, crawl, output):
    body = b"caf\xe9\r\n" + links("a").encode()
    web({"": body, "a": "leaf"})
    crawl(HOME)
    assert output.files()["pages/a.test/index.html"] == body
    record = output.records[HOME + "a"]
    assert record | {"elapsed": 0, "path": ""} == {
        "url": HOME + "a",
        "outcome": "ok",
        "reason": None,
        "status": 200,
        "depth": 1,
        "referrer": HOME,
        "content_type": "text/html",
        "size": 4,
        "sha256": hashlib.sha256(b"leaf").hexdigest(),
        "elapsed": 0,
        "path": "",
        "change": "new",
        "location": None,
    }
    assert output.lines("crawled_links.log") == [HOME, HOME + "a"]


@pytest.mark.parametrize(
    ("external", "others"), [("none", []), ("assets", ["f", "i"]), ("links", ["f", "i", "p"])]
)
def test_external_says_what_other_hosts_are_asked(web, crawl, external, others):
    home = "<a href=//b.test/p></a><iframe src=//b.test/f></iframe>"
    frame = links("more") + "<img src=i>"
    asked = web(
        {"": home, "https://b.test/f": frame, "https://b.test/p": frame, "https://b.test/i": ""}
    )
    crawl(HOME, external=external)
    assert asked() == [HOME] + [f"https://b.test/{name}" for name in others]


def test_target_url_chooses_what_is_saved_not_what_is_crawled(web, crawl, output):
    asked = web({"": links("a"), "a": "<img src=b.png><img src=c.gif>", "b.png": "picture"})
    crawl(HOME, target_url=r"\.png$")
    assert output.bodies() == [b"picture"]
    assert asked() == [HOME, HOME + "a", HOME + "b.png"]


def test_hooks_run_in_the_documented_order(web, spider):
    web({"": links("https://b.test/")})
    crawler, calls = spider(HOME), []
    names = ["start", "request", "response", "page", "link", "result", "review", "finish"]
    for name in (*names, "report", "close"):
        getattr(crawler, f"on_{name}")(lambda first, *_, name=name: calls.append(name) or first)
    crawler.run()
    assert calls == [*names, "report", "close"]


def test_plugins_add_change_and_drop_links(web, spider, output):
    asked = web({"": links("a?utm=1", "drop"), "a": "", "extra": ""})
    crawler = spider(HOME)
    crawler.on_page(lambda page: page.follow("extra"))
    crawler.on_link(
        lambda link, _: None if "drop" in link.url else link.replace(url=link.url.split("?")[0])
    )
    crawler.run()
    assert asked() == [HOME, HOME + "a", HOME + "extra"]
    assert output.records[HOME + "drop"]["reason"] == "dropped by a plug-in"


@pytest.mark.parametrize("name", ["request", "response", "page", "link"])
def test_a_plugins_exception_fails_one_page(web, spider, output, name):
    web({"": links("bad", "good"), "bad": links("/"), "good": "fine"})
    crawler = spider(HOME)

    def hook(*arguments):
        if arguments[-1].url.endswith("bad"):
            raise OSError("boom")
        return arguments[0]

    getattr(crawler, f"on_{name}")(hook)
    assert crawler.run().status == 1
    assert output.records[HOME + "bad"]["reason"] == "plug-in error: OSError: boom"
    assert (b"fine" in output.bodies(), output.broken) == (True, [])


def test_a_bug_in_parsing_is_told_and_breaks_no_link(web, crawl, output, monkeypatch):
    web({"": "home"})
    monkeypatch.setattr(crawl_thread, "parse_links", lambda *_: 1 / 0)
    summary = crawl(HOME)
    assert (summary.status, output.broken, output.bodies()) == (1, [], [b"home"])
    assert output.records[HOME]["reason"].startswith("a bug in mini_spider: ZeroDivisionError")
    assert "Traceback (most recent call last):" in output.lines("spider.log")


def test_a_failed_hook_still_counts_when_the_crawl_is_resumed(web, spider, crawl):
    web({"": links("a"), "a": ""})
    first = spider(HOME, max_pages=1)
    first.on_page(lambda page: 1 / 0)
    assert (first.run().status, crawl(HOME).status) == (1, 1)


@pytest.mark.parametrize("rejects", [True, False])
def test_asking_again_has_an_end(site, spider, rejects):
    s = site({"/": links("/a"), "/a": "a"})
    crawler = spider(s.url)

    @crawler.on_response
    def never_content(page):
        if page.depth:
            page.ask_again()
            if rejects:
                page.reject("empty")

    assert crawler.run().reasons == ({("skipped", "empty"): 1} if rejects else {})
    assert s.asked.count("/a") == 21


def test_requests_that_a_hook_held_up_still_leave_one_by_one(site, spider):
    s = site({"/": links(*range(4)), "*": "x"})
    crawler, together = spider(s.url, crawl_interval=0.1), threading.Barrier(4)
    crawler.on_request(lambda request: request.task.depth and together.wait(10))
    crawler.run()
    assert min(b.time - a.time for a, b in itertools.pairwise(s.visits)) > 0.05


def test_large_bodies_take_turns_in_memory(site, spider, output, monkeypatch):
    monkeypatch.setattr(download, "ROOM", 400_000)
    bodies = {f"/{n}": f"{n}".encode() * 190_000 for n in range(10)}
    s = site({"/": links(*bodies)} | {n: answer(b, kind="a/b") for n, b in bodies.items()})
    crawler, room, kept = spider(s.url, thread_count=10), threading.Semaphore(2), []

    @crawler.on_page
    def work(page):
        assert room.acquire(blocking=False)
        time.sleep(0.02)
        kept.append(page)
        room.release()

    assert crawler.run().status == 0
    assert {page.body for page in kept} == set(output.bodies()) > set(bodies.values())


def test_a_plugin_can_answer_a_request_itself(site, spider, output):
    class Canned:
        def send(self, request):
            headers = HTTPHeaderDict({"Content-Type": "text/html"})
            return Response(request.url, 200, headers, iter([b"canned"]))

    s = site({})
    crawler = spider(s.url)
    crawler.on_request(lambda request: setattr(request, "fetcher", Canned()))
    crawler.run()
    assert (output.bodies(), s.asked) == ([b"canned"], [])


def test_a_plugin_can_skip_a_request_or_reject_a_page(web, spider, output):
    asked = web({"": links("a", "b"), "b": links("c")})
    crawler = spider(HOME)
    crawler.on_page(lambda page: page.url.endswith("b") and page.reject("dull"))

    @crawler.on_request
    def skip(request):
        if request.url.endswith("a"):
            raise PageError("not today", Outcome.SKIPPED)

    assert crawler.run().reasons == {("skipped", "dull"): 1, ("skipped", "not today"): 1}
    assert (asked(), len(output.bodies())) == ([HOME, HOME + "b"], 1)


def test_redirects_cost_no_depth_and_bad_ones_are_broken(site, crawl, output):
    s = site({
        "/": links("/old", "/gbk", "/loop", "/nowhere", "/dead-end", "/0"),
        "/old": moved("/new#part", 301),
        "/gbk": moved("/\xd0\xc2"),
        "/loop": moved("/loop"),
        "/nowhere": moved(None),
        "/dead-end": moved("/dead"),
        **{f"/{n}": moved(f"/{n + 1}") for n in range(30)},
        "/new": "new",
        "/%D0%C2": "gbk",
    })  # fmt: skip
    crawl(s.url, max_depth=1)
    assert {b"new", b"gbk"} < set(output.bodies())
    assert output.broken == [(s.url + name, s.url) for name in ("0", "dead-end", "loop", "nowhere")]
    assert output.records[s.url + "loop"]["reason"] == "redirect loop"


def test_a_refresh_tells_what_changed_and_parses_no_unchanged_page(
    site, crawl, output, monkeypatch
):
    s = site(
        {"/": tagged(links("/edit", "/gone", "/sick")), "/edit": "1", "/gone": "g", "/kid": "k"}
    )
    s.routes["/sick"] = links("/kid")
    crawl(s.url)
    s.routes |= {
        "/edit": links("/new"),
        "/new": "n",
        "/gone": answer(status=410),
        "/sick": answer(status=500),
    }
    parsed, parse = [], crawl_thread.parse_links
    monkeypatch.setattr(
        crawl_thread, "parse_links", lambda p, a: parsed.append(p.url) or parse(p, a)
    )
    assert crawl(s.url).changes == {"unchanged": 2, "changed": 1, "new": 1, "gone": 1}
    assert s.url not in parsed
    assert {b"g", links("/kid").encode()} < set(output.bodies())


def test_links_that_a_removed_plugin_dropped_come_back(site, spider, crawl):
    s = site({"/": tagged(links("/a")), "/a": "a"})
    first = spider(s.url)
    first.on_link(lambda link, page: None)
    assert (first.run().saved, crawl(s.url).saved) == (1, 2)


def test_sitemaps_come_from_robots_txt_or_the_usual_place(site, crawl, output):
    s = site({"/": "home", "/a": "a", "/b": "b"})
    crawl(s.url, sitemaps=True)
    assert list(output.records) == [s.url]
    s.routes |= {"/sitemap.xml": text(s.url + "a"), "/map": text(s.url + "b")}
    crawl(s.url, sitemaps=True, max_depth=0)
    assert output.records[s.url + "a"]["outcome"] == "ok"
    s.routes["/robots.txt"] = text("Sitemap: /map")
    shutil.rmtree(output.path)
    crawl(s.url, sitemaps=True, obey_robots=False)
    assert list(output.records) == [s.url, s.url + "b", s.url + "map"]


def test_a_sitemap_on_another_host_lists_this_ones_pages(site, crawl, output):
    s = site({"/": links("/mail"), "/a": "a", "/mail": moved("mailto:me@a.test")})
    s.routes["/robots.txt"] = text(f"Sitemap: {site({'/': text(s.url + 'a')}).url}")
    crawl(s.url, sitemaps=True)
    assert (output.lines("crawled_links.log"), output.broken) == ([s.url, s.url + "a"], [])


def test_no_page_from_any_seed_is_an_error_that_names_the_cause(site, crawl):
    s = site({"/": moved("/in"), "/in": answer(status=401)})
    with pytest.raises(CrawlError, match=f"{s.url}: 401 Unauthorized"):
        crawl(s.url)


def test_on_a_flaky_site_every_page_is_saved_exactly_or_reported(site, crawl, output):
    count, head = 5000, b"HTTP/1.1 200 OK\r\n"
    bodies = {f"/{n}": f"page {n} " * 20 for n in range(count)}
    dice = {target: random.Random(target) for target in bodies}
    faults = [
        answer(status=500),
        answer(status=404),
        raw(),
        raw(head + b"Content-Le"),
        raw(head + b"Content-Length: 999\r\n\r\npage"),
        raw(head + b"Transfer-Encoding: chunked\r\n\r\n4\r\npage\r\n"),
    ]

    def flaky(visit):
        die = dice[visit.target]
        return die.choice(faults) if die.random() < 0.1 else bodies[visit.target]

    s = site({"/": links(*bodies), "*": flaky})
    crawl(s.url, thread_count=8, offline_copy=False)
    records, files, broken = output.records, output.files(), dict(output.broken)
    for target, body in bodies.items():
        url = s.origin + target
        assert (url in broken) != (files.get(records[url]["path"]) == body.encode())
    assert len(files) == count + 1 - len(broken)
    assert 0 < len(broken) < count * 0.03
