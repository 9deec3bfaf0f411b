import pytest
from urllib3 import HTTPHeaderDict

import servers
from loopback import answer, links, text
from spider_plugins.jobs.warm import cache_state


@pytest.mark.parametrize(
    ("name", "value", "state"),
    [
        ("Cache-Status", "Origin; fwd=miss, CDN; hit; ttl=5", "hit"),
        ("Cache-Status", '"Hit Cache"; fwd=stale; stored', "miss"),
        ("X-Cache", "MISS, HIT", "hit"),
        ("X-Cache", "TCP_MEM_HIT from a", "hit"),
        ("X-Cache", "Miss from hit.example", "miss"),
        ("CF-Cache-Status", "DYNAMIC", "miss"),
        ("X-LiteSpeed-Cache", "hit", "hit"),
        ("Cache-Status", "a;fwd=miss,b;hit", "hit"),
        ("X-Cache-Status", "not cached", "miss"),
        ("X-Varnish", "7 3", "hit"),
        ("X-Varnish", "7", "miss"),
        ("Age", "12", "hit"),
        ("Age", "0", "miss"),
        ("Cache-Control", "stale-while-revalidate=9", "unknown"),
    ],
)
def test_hit_or_miss(name, value, state):
    assert cache_state(HTTPHeaderDict({name: value})) == state


@pytest.mark.parametrize("cache", [servers.Varnish, servers.NginxCache])
def test_after_a_warm_run_chromium_is_served_from_the_cache(site, crawl, output, browser, cache):
    kept = {"Cache_Control": "max-age=600", "Vary": "Accept-Encoding"}
    home = "<link rel=icon href=data:,><link rel=stylesheet href=s.css><img src=i.png>"
    origin = site({
        "/": answer(home + links("/a", "/mine", "/session"), **kept),
        "/s.css": answer("a{}", kind="text/css", **kept),
        "/i.png": answer("png", kind="image/png", **kept),
        "/a": answer("<link rel=icon href=data:,>", **kept),
        "/mine": answer("mine", Cache_Control="private"),
        "/session": answer("session", Set_Cookie="id=1", **kept),
    })  # fmt: skip
    with cache(origin) as server:
        summary = crawl(server.url, job="warm", verify_cache=True)
        origin.visits.clear()
        page = browser.new_page()
        for name in ("", "a"):
            assert page.goto(server.url + name).ok
        page.close()
    assert [(visit.target, visit.headers["Accept"]) for visit in origin.visits] == []
    assert (summary.figures["hits before"], summary.figures["hits after"]) == ("0%", "67%")
    cold = next(table.rows for table in summary.tables if table.title.startswith("Still"))
    assert cold == [
        (server.url + "mine", "Cache-Control: private"),
        (server.url + "session", "Set-Cookie"),
    ]
    assert output.records[server.url]["cache"] == {"default": "hit"}


def test_each_variant_is_warmed_with_its_own_links_and_no_cookie(site, crawl, output):
    s = site(
        {
            "/": lambda v: answer(links("/" + v.headers["Accept-Language"]), Set_Cookie="a=1"),
            "/de": "de",
        }
    )
    s.routes |= {"/sitemap.xml": text(s.url + "listed"), "/listed": "listed"}
    variants = {f"variant:{name}": {"accept-language": name} for name in ("de", "fr")}
    assert crawl(s.url, job="warm", sections=variants).status == 0
    for target in ("/", "/de", "/listed"):
        assert [v.headers.get_all("Accept-Language") for v in s.visits_to(target)] == [
            ["de"],
            ["fr"],
        ]
    assert not any(visit.headers["Cookie"] for visit in s.visits)
    assert output.broken == [(s.url + "fr", s.url)]


def test_a_failure_for_one_variant_fails_the_page(site, crawl):
    s = site({"/": links("/a"), "/a": lambda v: answer(status=int(v.headers["Want"]))})
    variants = {f"variant:{status}": {"Want": str(status)} for status in (200, 500, 404, 204)}
    summary = crawl(s.url, job="warm", sections=variants, retries=0)
    assert (summary.status, summary.figures["failed"]) == (1, "1")


@pytest.mark.parametrize(("status", "exit_status"), [(200, 0), (404, 0), (403, 1), (502, 1)])
def test_quiet_prints_only_on_a_bad_night(site, command, status, exit_status):
    s = site({"/": links("/a", "/b"), "/a": answer(status=status), "/b": answer(status=status)})
    result, printed = command(s.url, "--job", "warm", "--quiet", "--retries", 0)
    assert result == exit_status
    assert (s.url + "a" in printed) if exit_status else printed == ""
