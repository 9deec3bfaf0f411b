import pytest

from loopback import answer, links, moved, raw, text


@pytest.fixture
def check(crawl):
    return lambda *seeds, **options: crawl(*seeds, job="check", retries=0, **options)


def table(summary, title):
    return next(each.rows for each in summary.tables if each.title == title)


def test_every_broken_link_comes_with_every_source_and_its_text(site, check, output):
    other = site({"/ok": links("/not-ours")})
    s = site(
        {
            "/": links("/a", "/dead", other.url + "ok"),
            "/a": links("/dead", other.url) + "<img src=i alt=Pic>",
        }
    )
    summary = check(s.url)
    assert summary.status == 1
    assert [(url, source, label) for url, _, source, label in summary.broken_links.rows] == [
        (other.url, s.url + "a", f"to {other.url}"),
        (s.url + "dead", s.url, "to /dead"),
        (s.url + "dead", s.url + "a", "to /dead"),
        (s.url + "i", s.url + "a", "Pic"),
    ]
    assert (sorted(other.asked), output.files()) == (["/", "/ok"], {})


def test_anchors_are_checked_through_redirects_and_on_the_deepest_pages(site, check, output):
    good = (
        "#own",
        "/p#id",
        "/p#%E8%8C%B6",
        "/old#name",
        "/p#TOP",
        "/p#/route",
        "/p#id:~:text=x",
        "/t#L1",
    )
    s = site({
        "/": "<p id=own>" + links(*good, "#no", "/p#ID", "/old#no"),
        "/old": moved("/p"),
        "/p": "<p id=id><p id=茶><a name=name>" + links("/beyond", "#ignored"),
        "/t": text("x"),
    })  # fmt: skip
    check(s.url, max_depth=0)
    assert output.broken == [(s.url + name, s.url) for name in ("#no", "old#no", "p#ID")]
    assert "/beyond" not in s.asked


@pytest.mark.parametrize(
    "route",
    [
        answer(status=429),
        answer(status=403),
        answer(status=999),
        answer("Just a moment...", 503),
        moved("/accounts/login?next=/"),
    ],
)
def test_a_wall_on_another_site_is_no_alarm(site, check, output, route):
    other = site({"/": route})
    assert check(site({"/": links(other.url)}).url).status == 0
    assert output.records[other.url]["outcome"] == "unverified"


def test_bodies_without_links_to_check_are_not_downloaded(site, check):
    endless = raw(b"HTTP/1.1 200 OK\r\nContent-Type: video/mp4\r\n\r\n", forever=b"x", gap=0.01)
    summary = check(site({"/": links("/film", site({"/": endless}).url), "/film": endless}).url)
    assert summary.outcomes == {"ok": 3}


@pytest.mark.parametrize(
    "lost",
    [
        lambda visit: f"<h1>Sorry</h1> {visit.target} is not here. Request {visit.time}",
        moved("/oops"),
    ],
)
def test_a_not_found_page_that_answers_200_is_unverified(site, check, output, lost):
    s = site(
        {
            "/": links("/real", "/typo"),
            "/real": "<h1>Sorry</h1> we are closed",
            "/oops": "oops",
            "*": lost,
        }
    )
    summary = check(s.url)
    assert (summary.status, [row[0] for row in table(summary, "Unverified")]) == (
        0,
        [s.url + "typo"],
    )
    assert not any("mini-spider" in url for url in output.records)


def test_permanent_redirects_and_changes_since_the_last_check_are_told(site, check):
    s = site({"/": links("/old", "/a", "/b", "/c"), "/old": moved("/", 301), "/a": "a"})
    check(s.url)
    s.routes |= {"/a": answer(status=404), "/b": "b", "/c": answer("Just a moment...", 403)}
    summary = check(s.url)
    assert table(summary, "Since the last check") == [
        (s.url + "a", "newly broken"),
        (s.url + "b", "mended"),
    ]
    assert table(summary, "Links through permanent redirects") == [
        (s.url + "old", f"now {s.url}", s.url, "to /old")
    ]


def test_what_was_not_checked_is_counted(site, command):
    s = site(
        {
            "/robots.txt": text("User-agent: *\nDisallow: /no"),
            "/": links("/no", "/a", "/b"),
            "/a": "a",
        }
    )
    status, printed = command(s.url, "--job", "check", "--max-pages", 2)
    assert status == 0
    for words in (
        "2 skipped.",
        "1 skipped: disallowed by robots.txt",
        "not reached: max_pages",
    ):
        assert words in printed


def test_malformed_links_are_broken_and_templates_are_left_alone(site, check, output):
    s = site({"/": links("http://a b.test/", "sip://a b") + "<template><a href='#{{id}}'>"})
    assert check(s.url).status == 1
    assert output.broken == [("http://a b.test/", s.url)]


def test_a_link_is_not_mended_by_its_source_failing(site, check):
    s = site({"/": links("/a"), "/a": links("/dead")})
    check(s.url)
    s.routes["/a"] = answer("<script src=recaptcha.js></script>", 503)
    assert table(check(s.url), "Since the last check") == [(s.url + "a", "newly broken")]


def test_chinese_pages_with_numbers_are_not_taken_for_the_not_found_page(site, check):
    s = site(
        {"/": links("/a", "/typo"), "/a": "<h1>公司</h1>成立于2008年", "*": "<h1>公司</h1>404错误"}
    )
    assert [row[0] for row in table(check(s.url), "Unverified")] == [s.url + "typo"]


def test_quiet_does_not_hide_that_nothing_was_looked_at(site, command):
    s = site({"/": "<meta name=robots content=nofollow>" + links("/dead")})
    assert f"{s.url}dead  nofollow" in command(s.url, "--job", "check", "--quiet")[1]
