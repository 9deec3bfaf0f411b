import json

import pytest

from loopback import answer, links, moved, raw, sequence, text


@pytest.fixture
def post(spider):
    """Crawls a site whose seed follows these, and gives the summary and each page's meta."""

    def run(s, *calls, **options):
        crawler, metas = spider(s.url, **options), {}

        @crawler.on_page
        def follow(page):
            metas[page.url.removeprefix(s.origin).partition("-")[0]] = page.meta
            for url, arguments in calls if page.is_seed else ():
                page.follow(url, **arguments)

        return crawler.run(), metas

    return run


def test_a_request_is_known_by_its_url_and_body(site, post):
    s = site({"/": links("/api"), "/api": "ok"})
    bodies = (
        {"json": {"a": "茶"}},
        {"json": {"a": "茶"}},
        {"data": {"a": [1, 2]}},
        {"method": "put"},
    )
    post(s, *(("/api", each) for each in bodies), ("http://b.test/", {"data": "x"}))
    sent = [(v.method, v.headers["Content-Type"], v.data) for v in s.visits_to("/api")]
    assert sorted(sent, key=str) == [
        ("GET", None, b""),
        ("POST", "application/json", b'{"a": "\\u8336"}'),
        ("POST", "application/x-www-form-urlencoded", b"a=1&a=2"),
        ("PUT", None, b""),
    ]


@pytest.mark.parametrize("table", ["local", "redis"])
def test_paging_outlasts_max_depth_and_resumes(site, spider, request, table):
    def api(visit):
        return text(str(min(json.loads(visit.data) + 1, 9)))

    s, seen = site({"/": "home", "/api": api}), []
    if table == "redis":
        table = request.getfixturevalue("redis_server").url
    for limit in (4, None):
        crawler = spider(s.url, max_depth=1, max_pages=limit, url_table=table)

        @crawler.on_page
        def go_on(page):
            seen.append(page.meta)
            cursor = 0 if page.is_seed else int(page.text)
            page.follow("/api", json=cursor, meta=[cursor])

        crawler.run()
    assert seen == [{}, *([n] for n in range(10))]


@pytest.mark.parametrize("table", ["local", "redis"])
def test_meta_reaches_its_page_however_that_was_first_found(site, spider, request, table):
    s = site({"/": links("/item", "/list"), "/list": answer("list", wait=0.3), "/item": "item"})
    s.routes |= {"/old": moved("/new"), "/new": "new"}
    url = request.getfixturevalue("redis_server").url if table == "redis" else table
    metas = {}
    for page in spider(s.url, url_table=url).pages():
        metas[page.text] = page.meta
        for name in ("item", "old") if page.text == "list" else ():
            page.follow(name, meta=name)
    assert (metas["item"], metas["new"]) == ("item", "old")


@pytest.mark.parametrize(
    ("failure", "retry", "requests"),
    [
        (answer(status=500), False, 1),
        (raw(), False, 1),
        (answer(status=500), True, 2),
        (answer(status=503), False, 2),
        (answer(status=429), False, 2),
    ],
)
def test_a_post_is_sent_again_only_where_that_is_safe(site, post, failure, retry, requests):
    s = site({"/": "home", "/api": sequence(failure, "ok")})
    summary, _ = post(s, ("/api", {"data": "x", "retry": retry}))
    assert (len(s.visits_to("/api")), summary.status) == (requests, int(requests == 1))


def test_redirects_after_a_post(site, post):
    s = site({"/": "home", "/a": moved("/b?q", 307), "/b?q": "b", "/c": moved("/no", 303)})
    s.routes["/robots.txt"] = text("User-agent: *\nDisallow: /no")
    post(s, ("/a", {"data": "x"}), ("/c", {"data": "y"}))
    assert [(visit.method, visit.data) for visit in s.visits_to("/b?q")] == [("POST", b"x")]
    assert "/no" not in s.asked


def test_a_password_in_a_body_is_sent_but_not_written_down(site, post, output):
    s, password = site({"/": "home", "/api": "ok"}), 's3cret"&é'
    calls = ("/api", {"json": password}), ("/api", {"data": {"p": password}})
    post(s, *calls, sections={"headers": {"Token": password}})
    assert sorted(visit.data for visit in s.visits_to("/api")) == [
        json.dumps(password).encode(),
        b"p=s3cret%22%26%C3%A9",
    ]
    assert not any(b"s3cret" in data for data in output.files("").values())


def test_a_resume_still_fails_for_a_post_of_the_run_before(site, post):
    s = site({"/": "home", "/api": answer(status=500), "*": "page"})
    calls = ("/api", {"data": "x"}), ("/a", {}), ("/b", {})
    assert post(s, *calls, max_pages=2, thread_count=1)[0].ended_by
    assert (post(s, *calls)[0].status, len(s.visits_to("/api"))) == (1, 1)
    s.routes["/api"] = "ok"
    assert post(s, *calls)[0].status == 0
