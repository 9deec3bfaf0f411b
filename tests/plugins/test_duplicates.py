import gzip
import itertools
from urllib.parse import parse_qs, urlsplit

import pytest

from loopback import answer, links, moved, text
from mini_spider import ConfigError
from spider_base.values import Progress
from spider_cli.terminal import progress_line

SID = "0123456789abcdef0123456789abcdef"
UUID = "01234567-89ab-cdef-0123-456789abcdef"


def query(visit):
    return parse_qs(urlsplit(visit.target).query)


def nofollow(*hrefs):
    return links(*hrefs).replace("<a ", "<a rel='ugc NoFollow' ")


def canonical(href):
    return f'<link rel=canonical href="{href}">'


@pytest.mark.parametrize(
    ("href", "asked", "options"),
    [
        ("/a?utm_source=x&id=7&FBCLID=1", "/a?id=7", {}),
        ("/a;jsessionid=AB12?x=1", "/a?x=1", {}),
        (f"/a?t=1&sid={SID}", "/a?t=1", {}),
        (f"/a?sid={SID}", f"/a?sid={SID}", {}),
        (f"/a?w=300&s={SID}", f"/a?w=300&s={SID}", {}),
        (f"/a?day=1&session_id={UUID}", f"/a?day=1&session_id={UUID}", {}),
        ("/a?sid=41&s=tea&x=%20+", "/a?sid=41&s=tea&x=%20+", {}),
        ("/a?f%5Bc%5D=1&Sort=up&id=1", "/a?id=1", {"drop_params": "sort=, f[*"}),
        ("/a?utm_source=x&sort=up", "/a?utm_source=x", {"drop_params": ["none", "sort"]}),
    ],
)
def test_parameters_are_taken_out_of_links(site, crawl, href, asked, options):
    s = site({"/": links(href), "*": "page"})
    crawl(s.url, **options)
    assert s.asked == ["/", asked]


@pytest.mark.parametrize("name", ["s", "sid"])
def test_an_image_keeps_its_signature(site, crawl, name):
    s = site({"/": f"<img src='/i?w=3&{name}={SID}'>", "*": text("image")})
    crawl(s.url)
    assert s.asked == ["/", f"/i?w=3&{name}={SID}"]


def test_several_long_ids_on_one_page_are_no_session(site, crawl):
    s = site({"/": links(f"/a?sid={SID}", f"/a?sid={SID[::-1]}"), "*": "story"})
    assert crawl(s.url).saved == 3


def test_a_redirect_loses_a_session_id_unless_the_server_insists(site, crawl, output):
    s = site({"/": links("/go"), "/go": moved("/a?PHPSESSID=1"), "/a": moved("/a?PHPSESSID=2")})
    s.routes["*"] = "page"
    assert crawl(s.url).saved == 2
    assert (s.asked, output.broken) == (["/", "/go", "/a", "/a?PHPSESSID=2"], [])


@pytest.mark.parametrize("job", ["snapshot", "check"])
@pytest.mark.parametrize("target", [f"/a?PHPSESSID={SID}#top", f"/go;jsessionid={SID}"])
def test_the_session_id_of_a_redirect_is_written_nowhere(site, crawl, output, job, target):
    start = moved(target, Set_Cookie=f"JSESSIONID={SID}")
    s = site({"/": links("/go"), "*": "Page"})
    s.routes["/go"] = lambda visit: "Page" if visit.headers["Cookie"] else start
    crawl(s.url, job=job, **({"stores": "files\nwarc"} if job == "snapshot" else {}))
    assert output.records[s.origin + target.partition(";")[0].partition("?")[0]]["status"] == 200
    for name, data in output.files("").items():
        assert SID.encode() not in (gzip.decompress(data) if name.endswith(".gz") else data), name


def test_a_server_that_sets_a_cookie_may_still_insist_on_its_session_id(site, crawl, output):
    s = site({"/": moved("/?PHPSESSID=1", Set_Cookie="PHPSESSID=1"), "*": "Page"})
    assert crawl(s.url).saved == 1
    assert (s.asked, output.broken) == (["/", "/", "/?PHPSESSID=1"], [])


@pytest.mark.parametrize(
    ("page", "markup", "followed", "left"),
    [
        ("/p", nofollow("?sort=up", "?page=2", "/q?x=1"), ["?page=2"], ["?sort=up"]),
        ("/p", nofollow("?a=1") + links("?a=1"), ["?a=1"], []),
        ("/p", nofollow("?id=4") + "<a rel=nofollow href=?o=20>2</a>", ["?id=4", "?o=20"], []),
        ("/p", "<a rel='next nofollow' href=?seite=b>on</a>", ["?seite=b"], []),
        ("/p", nofollow(f"?start=9&sid={SID}", f"?a=1&sid={SID}"), ["?start=9"], ["?a=1"]),
        (
            "/p?f=a",
            canonical("/p") + links("?f=a&f=b", "?f=b", "?f=a&paged=2", "?f=a&per_page=9"),
            ["?f=a&paged=2"],
            ["?f=a&f=b", "?f=b", "?f=a&per_page=9"],
        ),
        ("/p?c=1&page=2", canonical("/p?c=1") + links("?c=2"), ["?c=1", "?c=2"], []),
        ("/p", nofollow("?download=7", "?page=2&limit=9"), ["?download=7", "?page=2&limit=9"], []),
        ("/p?k=1", canonical("/p") + "<a href=?k=2x>Older posts</a>", ["?k=2x"], []),
        ("/p", "<a rel=nofollow href=?waist=28>28</a>", [], ["?waist=28"]),
        ("/p?t=1", "<p id=p77>" + links("?p=77#p77", "?p=99#p99"), ["?p=99"], ["?p=77"]),
        ("/p?id=1", canonical("/p") + links("?id=2"), ["?id=2"], []),
        ("/p?v=a&ref=x", canonical("/p?v=a") + links("?v=b&ref=x"), ["?v=a"], ["?v=b&ref=x"]),
        (
            "/p?brand_id=1",
            canonical("/p") + links("?brand_id=2", "?brand_id=1&size_id=3"),
            ["?brand_id=2"],
            ["?brand_id=1&size_id=3"],
        ),
    ],
)
def test_views_are_left_and_content_is_not(site, crawl, output, page, markup, followed, left):
    s = site({"/": links(page), page: markup, "*": "leaf"})
    crawl(s.url)
    asked = [each[2:] for each in s.asked if each.startswith("/p?") and each != page]
    assert sorted(asked) == sorted(followed)
    views = [url for url, each in output.records.items() if "view" in (each["reason"] or "")]
    assert sorted(url.partition("/p")[2] for url in views) == sorted(left)


TOOLS = ["/w/index.php?title=A&action=history", "/wiki/Special:Random", "/login?next=/a"]
CONTENT = ["/history", "/docs/login", "/index.php?action=info", "/print/sunset", "/?diff=easy"]


def test_tools_and_links_for_machines_are_left_unless_skip_views_is_off(site, crawl):
    feed = "<link rel=alternate type=application/rss+xml href={}>"
    post = feed.format("/post/feed") + "<link rel=shortlink href=/?p=5>" + links(*TOOLS, *CONTENT)
    s = site({"/": feed.format("/feed") + links("/post"), "/post": post, "*": "leaf"})
    crawl(s.url)
    wanted = {"/", "/feed", "/post", *CONTENT}
    assert set(s.asked) == wanted
    crawl(s.url, skip_views=False)
    assert set(s.asked) == wanted | {"/post/feed", "/?p=5", *TOOLS}


def test_a_plugin_may_follow_a_view(site, spider):
    s = site({"/": nofollow("?all=1"), "*": "all"})
    crawler = spider(s.url)
    crawler.on_page(lambda page: page.follow("?all=1"))
    assert crawler.run().saved == 2


@pytest.mark.parametrize(
    ("switch", "cookie", "lasts"),
    [
        ("/set?lang=fr", "lang=fr", False),
        ("/set?l=fr", "session_lang=fr_FR", False),
        ("/currency/usd", "money=USD", False),
        ("/set?mobile=1", "mobile=1", False),
        ("/enter?ok=yes", "adult=yes", True),
        ("/enter?agree=1", "seen=1", True),
        (f"/enter?t={SID}", f"t={SID}", True),
    ],
)
def test_a_links_choice_lasts_for_its_redirects_and_a_gate_stays_open(
    site, crawl, switch, cookie, lasts
):
    s = site({"/": links(switch), switch: moved("/next", Set_Cookie=f"{cookie}; Path=/")})
    s.routes |= {"/next": answer(links("/last"), Set_Cookie=f"{cookie}; Path=/"), "/last": "end"}
    crawl(s.url)
    sent = [s.visits_to(target)[0].headers["Cookie"] for target in ("/next", "/last")]
    assert sent == [cookie, cookie if lasts else None]


def test_a_choice_that_pages_insist_on_is_kept(site, crawl):
    def behind(body):
        return lambda visit: body if visit.headers["Cookie"] else moved("/")

    s = site({"/": links("/in?country=us"), "/home": behind(links("/a")), "/a": behind("a")})
    s.routes["/in?country=us"] = moved("/home", Set_Cookie="country=us")
    assert crawl(s.url).saved == 3


def test_a_seeds_choice_holds_for_the_crawl(site, crawl):
    s = site({"/?lang=fr": answer(links("/a"), Set_Cookie="lang=fr"), "/a": "a"})
    crawl(s.url + "?lang=fr")
    assert s.visits_to("/a")[0].headers["Cookie"] == "lang=fr"


def test_patterns_choose_pages_and_spare_seeds_and_assets(site, crawl, output):
    s = site({"/": links("/w/茶", "/w/B_2019", "/x") + "<img src=/i.png>", "*": "leaf"})
    crawl(s.url, follow_url="/w/[茶B]", ignore_urls=r"re:(?i)b_\d+$")
    assert sorted(s.asked) == ["/", "/i.png", "/w/%E8%8C%B6"]
    assert output.records[s.url + "x"]["reason"] == "follow_url"


@pytest.mark.parametrize(
    "options", [{"ignore_urls": "re:("}, {"ignore_urls": "re:a*"}, {"drop_params": "sort=up"}]
)
def test_bad_patterns_are_refused(spider, options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        spider("a.test", **options)


def test_a_runaway_is_named_in_progress_and_summary(site, spider):
    numbers = itertools.count()
    s = site({"*": lambda _: links(*(f"/list?v=1&state={next(numbers)}" for _ in range(3)))})
    crawler, notes = spider(s.url, max_pages=300), set()
    crawler.on_result(lambda _: notes.add(crawler.progress().note))
    [remark] = crawler.run().remarks
    assert remark.startswith("299 of 300 pages are /list") and remark.endswith("params = state")
    assert any("/list" in note for note in notes)


def test_time_left_is_shown_only_while_the_queue_shrinks():
    before = Progress(10, 50, 0)
    assert progress_line(before, Progress(30, 80, 0), 2).endswith("still finding more")
    assert progress_line(before, Progress(30, 40, 0), 2).endswith("about 0:00:08 left")


def test_the_summary_tells_what_the_copy_lacks(site, command):
    cdn, rules = site({}), "User-agent: *\nDisallow: /no/\nSitemap: /map.xml"
    page = f"<link rel=stylesheet href=/no/s.css><script src={cdn.url}s.js></script><img src=/i>"
    s = site({"/robots.txt": text(rules), "/wiki/": page, "/i": "image"})
    printed = command(s.url + "wiki/", "--scope", "prefix", "--external", "none")[1]
    assert (
        "lack 1 stylesheet and 1 script (out of scope, as external = none; disallowed by" in printed
    )
    assert f"skipped: out of scope ({cdn.host})" in printed and "sitemaps = yes" in printed
    assert s.asked == ["/wiki/", "/i"]
