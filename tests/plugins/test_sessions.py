"""Cookies that a seed sets or the user brings, through resumes and refreshes."""

import gzip
from pathlib import Path

import pytest

from loopback import answer, links, moved
from mini_spider import CrawlError

LOGIN = "<form><input name=user><input type=password name=pass></form>"


def echo(visit):
    return f"for {visit.headers['Cookie']}"


def cookies_file(s, value):
    Path("c.txt").write_text(f"{s.host}\tFALSE\t/\tFALSE\t0\tid\t{value}\n")
    return {"cookies_file": "c.txt"}


def test_a_resume_has_the_seeds_cookies_but_no_links_choice(site, crawl, output):
    home = answer(links("/pick/usd", *range(6)), Set_Cookie="pass=s3cret")
    s = site({"/?lang=fr": moved("/", Set_Cookie="lang=fr"), "/": home, "*": echo})
    s.routes["/pick/usd"] = answer("picked", Set_Cookie="currency=usd; Path=/")
    crawl(s.url + "?lang=fr", max_pages=4, thread_count=1)
    assert b"s3cret" not in (output.path / "crawl.sqlite").read_bytes()
    crawl(s.url + "?lang=fr")
    assert output.bodies().count(b"for lang=fr; pass=s3cret") == 6
    assert s.asked.count("/?lang=fr") == 2


def test_a_resume_does_not_ask_for_an_earlier_crawls_seed(site, crawl):
    s = site({"/old": answer(links(1), Set_Cookie="a=1"), "/": links(1, 2), "*": echo})
    crawl(s.url + "old")
    crawl(s.url, max_pages=1)
    s.visits.clear()
    crawl(s.url)
    assert [visit.headers["Cookie"] for visit in s.visits_to("/2")] == [None]


def test_a_seed_that_sets_a_cookie_is_not_asked_for_changes_only(site, crawl, output):
    fresh = answer(links("/a"), ETag='"1"', Set_Cookie="lang=fr")
    s = site(
        {"/": lambda v: answer(status=304) if v.headers["If-None-Match"] else fresh, "*": echo}
    )
    crawl(s.url)
    crawl(s.url)
    assert b"for lang=fr" in output.bodies()


def test_another_users_cookies_are_not_answered_from_the_saved_page(site, crawl, output):
    def home(visit):
        status = 304 if visit.headers["If-None-Match"] else 200
        return answer(echo(visit) * (status == 200), status, ETag='"1"', Vary="Cookie")

    s = site({"/": home})
    crawl(s.url, **cookies_file(s, "ann"))
    crawl(s.url, **cookies_file(s, "bob"))
    assert output.bodies() == [b"for id=bob"]


@pytest.mark.parametrize("wall", [LOGIN, moved("/login?next=a"), answer(status=401)])
def test_an_ended_session_fails_the_refresh_and_replaces_nothing(site, crawl, output, wall):
    s = site({"/": links("/a", "/b"), "/a": "members", "/b": "public", "*": LOGIN})
    crawl(s.url, **cookies_file(s, 1))
    s.routes["/a"] = wall
    with pytest.raises(CrawlError, match=f"session seems to have ended.* such as {s.url}a"):
        crawl(s.url, **cookies_file(s, 1))
    assert b"members" in output.bodies()


def test_a_first_crawl_fails_only_if_most_pages_are_closed(site, crawl):
    s = site({"/": links("/a", "/b"), "/a": moved("/login"), "/b": "public", "/login": LOGIN})
    assert crawl(s.url, **cookies_file(s, 1)).status == 0
    s.routes["/b"] = s.routes["/a"]
    with pytest.raises(CrawlError, match="asks for a login on 2 pages"):
        crawl(s.url, **cookies_file(s, 1), output_directory="other")


def test_a_login_box_on_every_page_is_no_ended_session(site, crawl):
    s = site({"/": links("/a") + LOGIN, "/a": "text" + LOGIN})
    assert [crawl(s.url, **cookies_file(s, 1)).status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    "date", ["Thu Jan  1 00:00:01 1970", "Thu, 01-Jan-70 00:00:01 GMT", "1 January 1970 00:00:01"]
)
def test_a_past_date_in_any_form_deletes_a_cookie(site, crawl, output, date):
    s = site({"/": moved("/b", Set_Cookie="a=1"), "/c": echo})
    s.routes["/b"] = moved("/c", Set_Cookie=f"a=1; Expires={date}")
    crawl(s.url)
    assert output.bodies() == [b"for None"]


def test_a_redirect_that_holds_the_password_as_a_word_keeps_its_location(site, crawl, output):
    s = site({"/": moved("/staging/new"), "/staging/new": "new"})
    crawl(s.url.replace("//", "//staging:staging@"), stores="warc")
    [archive] = output.path.rglob("*.warc.gz")
    assert f"Location: {s.url}staging/new".encode() in gzip.decompress(archive.read_bytes())
