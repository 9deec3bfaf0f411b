import hashlib
import random

import pytest
import responses

import crawl_thread
from loopback import answer, links, moved, raw, tagged, text
from mini_spider import CrawlError, Outcome, PageError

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
    for name in ("start", "request", "response", "page", "link", "result", "review", "finish"):
        getattr(crawler, f"on_{name}")(lambda first, *_, name=name: calls.append(name) or first)
    crawler.run()
    assert calls == ["start", "request", "response", "page", "link", "result", "review", "finish"]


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
    assert b"fine" in output.bodies()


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
