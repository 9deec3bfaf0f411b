import gzip

import pytest
from urllib3 import HTTPHeaderDict

import servers
from loopback import answer, links, text
from spider_plugins.jobs.caches import cache_state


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
        ("X-Varnish", "7, 9", "miss"),
        ("X-Magento-Cache-Debug", "HIT", "hit"),
        ("X-Magento-Cache-Debug", "UNCACHEABLE", "miss"),
        ("X-Drupal-Dynamic-Cache", "HIT", "unknown"),
        ("X-Symfony-Cache", "GET /mission: fresh", "hit"),
        ("X-Symfony-Cache", "GET /a: stale, valid, store", "hit"),
        ("X-Symfony-Cache", "GET /fresh: miss, store; GET /_fragment: fresh", "miss"),
        ("X-Symfony-Cache", "stale/invalid/store", "miss"),
        ("X-Vercel-Cache", "PRERENDER", "hit"),
        ("X-Vercel-Cache", "REVALIDATED", "miss"),
        ("CF-Cache-Status", "REVALIDATED", "hit"),
        ("Akamai-Cache-Status", "Miss from child, HitStale from parent", "hit"),
        ("Akamai-Cache-Status", "NotCacheable from child", "miss"),
        ("Server-Timing", 'edge; dur=1, cdn-cache; desc="HIT"', "hit"),
        ("Server-Timing", "cdn-cache; desc=MISS, db; desc=hit", "miss"),
        ("Server-Timing", "db-hit; dur=3", "unknown"),
        ("Age", "12", "hit"),
        ("Age", "0", "miss"),
        ("Cache-Control", "stale-while-revalidate=9", "unknown"),
    ],
)
def test_hit_or_miss(name, value, state):
    assert cache_state(HTTPHeaderDict({name: value})) == state


@pytest.mark.parametrize("outer", [{"X-Varnish": "7 3"}, {"Age": "5"}])
def test_a_cache_in_front_repeats_drupals_miss(outer):
    assert cache_state(HTTPHeaderDict({"X-Drupal-Cache": "MISS"} | outer)) == "hit"


def test_accept_is_chromiums_for_whatever_loads_the_url(site, crawl, browser):
    style = "@font-face { font-family: f; src: url(/font) } p { font: 9px f; background: url(/bg) }"
    s = site({
        "/": "<link rel=icon href=data:,><link rel=stylesheet href=css><p>x<img src=resize?w=8>"
        "<iframe src=frame></iframe><script src=a.png></script>",
        "/css": answer(style, kind="text/css"),
        "*": "0",
    })  # fmt: skip
    crawl(s.url, job="warm", sitemaps=False, obey_robots=False)
    ours = {visit.target: visit.headers["Accept"] for visit in s.visits}
    s.visits.clear()
    page = browser.new_page()
    page.goto(s.url, wait_until="networkidle")
    page.close()

    def kinds(accepts):  # The list of image formats changes with Chromium's version.
        return {name: (each[:5], "webp" in each) for name, each in accepts.items()}

    assert kinds(ours) == kinds({visit.target: visit.headers["Accept"] for visit in s.visits})


def test_sitemaps_in_all_their_forms(site, crawl):
    s, other = site({"*": "page"}), site({})

    def urlset(name):
        entry = f'<url><link href="{s.url}no"/><loc>{s.url}{name}</loc></url>'
        return f'<?xml version="1.0" encoding="UTF-16"?><urlset>{entry}</urlset>'

    parts = urlset("gzip").replace("16", "8").encode()
    atom = f'<link rel="edit" href="{s.url}no"/><link href="{s.url}atom"/>'
    bodies = {
        "/1": f"<rss><channel><item><link>{s.url}rss</link></item></channel></rss>",
        "/2": f'<feed xmlns="http://www.w3.org/2005/Atom"><entry>{atom}</entry></feed>',
        "/3": gzip.compress(parts[:50]) + gzip.compress(parts[50:]),
        "/4": urlset("wide").encode("utf-16"),
        "/5": (urlset("one") + urlset("two")).replace("UTF-16", "UTF-8"),
    }
    other.routes |= {name: answer(body, kind="application/xml") for name, body in bodies.items()}
    index = "".join(f"<sitemap><loc>{other.origin}{name}</loc></sitemap>" for name in bodies)
    other.routes["/"] = text(f"<sitemapindex>{index}</sitemapindex>")
    s.routes["/robots.txt"] = text(f"Sitemap: {other.url}")
    assert crawl(s.url, job="warm").status == 0
    assert sorted(s.asked) == ["/", "/atom", "/gzip", "/one", "/rss", "/two", "/wide"]


@pytest.mark.parametrize(
    ("route", "words"),
    [
        (answer(status=404), "404"),
        ("<html>home", "no sitemap"),
        (text("<urlset/>"), "lists no page"),
        (text("<sitemapindex><sitemap><loc>/map</loc></sitemap></sitemapindex>"), "lists no page"),
        (text("https://old.test/"), "out of scope"),
    ],
)
def test_a_named_sitemap_that_gives_nothing_is_a_problem(site, command, route, words):
    s = site({"/": "", "/robots.txt": text("Sitemap: /map"), "/map": route})
    status, printed = command(s.url, "--job", "warm", "--quiet")
    assert (status, words in printed) == (1, True)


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


@pytest.mark.parametrize(
    ("route", "words"),
    [(answer(status=500), "500"), (text("<urlset><url><loc>/a</loc></url>Fatal"), "breaks off")],
)
def test_the_usual_sitemap_may_be_missing_but_not_damaged(site, command, route, words):
    s = site({"/": "", "/a": "", "/sitemap.xml": route})
    status, printed = command(s.url, "--job", "warm", "--quiet", "--retries", "0")
    assert (status, words in printed, "/a" in s.asked) == (1, True, words != "500")


def test_a_refusal_of_one_variant_is_told(site, crawl):
    wall = answer(status=403, cf_mitigated="challenge")
    s = site({"/": links("/a"), "/a": lambda visit: wall if visit.headers["Phone"] else "page"})
    variants = {"variant:desk": {"Desk": "1"}, "variant:phone": {"Phone": "1"}}
    summary = crawl(s.url, job="warm", sections=variants, retries=0, max_wait=20)
    assert [table.total for table in summary.tables if table.title == "Refused"] == [1]


@pytest.mark.parametrize(("cut", "exit_status"), [(0, 0), (30, 1)])
def test_a_gzipped_list_that_breaks_off_is_told(site, command, cut, exit_status):
    def listed(_visit):
        packed = gzip.compress("".join(f"{s.url}page{n}.html\n" for n in range(9)).encode(), 0)
        return answer(packed[:-cut] if cut else packed + b"\n", kind="application/gzip")

    pages = {f"/page{n}.html": "" for n in range(9)}
    s = site({"/": "", "/sitemap.xml": listed} | pages)
    status, printed = command(s.url, "--job", "warm", "--quiet", "--retries", "0")
    assert (status, "breaks off" in printed) == (exit_status, bool(cut))
    assert {path for path in s.asked if path.startswith("/p")} == set(list(pages)[: 9 - bool(cut)])
    assert set(s.asked) <= {"/", "/robots.txt", "/sitemap.xml", *pages}


def test_a_sitemap_of_dead_pages_fails(site, crawl):
    s = site({})
    s.routes["/sitemap.xml"] = text(f"{s.url}a\n{s.url}b")
    assert crawl(s.url + "sitemap.xml", job="warm").status == 1
    s.routes["/b"] = "Page"
    assert crawl(s.url + "sitemap.xml", job="warm").status == 0


@pytest.mark.parametrize("headers", [{"X_Robots_Tag": "nofollow"}, {"X_Cache": "MISS"}])
def test_a_quiet_night_that_has_warmed_next_to_nothing_is_told(site, command, headers):
    s = site({"*": answer(links("/a", "/b"), **headers)})
    assert s.url + "a" in command(s.url, "--job", "warm", "--verify-cache", "--quiet")[1]
