import pytest

from loopback import answer, links, moved, sequence, text
from mini_spider import CrawlError
from spider_base.frontier.robots import parse_robots


@pytest.mark.parametrize(
    ("rules", "allowed"),
    [
        ("\ufeffUser-agent: *\rDisallow: /a", False),
        ("User-agent: *\nDisallow: /\nAllow: /a", True),
        ("User-agent: *\nDisallow: /*b$", False),
        ("User-agent: MINI_SPIDER/2.0 # us\nDisallow: /a\nUser-agent: *\nAllow: /", False),
        ("User-agent: mini\nUser-agent: spider\nUser-agent: mini_spiders\nDisallow: /", True),
        ("User-agent: mini_spider\nDisallow:\n\nUser-agent: *\nDisallow: /", True),
        ("<html><p>Disallow: /", True),
    ],
)
def test_groups_and_rules_follow_rfc_9309(rules, allowed):
    file = parse_robots(rules.encode(), "http://a.test/robots.txt", "mini_spider/1.0 (+about)")
    assert file.rules.can_fetch("http://a.test/ab", "us") is allowed


@pytest.mark.parametrize(
    ("route", "asked"),
    [
        (moved("/real/robots.txt"), ["/"]),
        (sequence(answer(status=503), moved("/real/robots.txt")), ["/"]),
        (answer(status=403), ["/", "/a"]),
        (moved("/robots.txt"), ["/", "/a"]),
    ],
)
def test_the_answer_for_robots_txt_decides(site, crawl, route, asked):
    s = site(
        {
            "/robots.txt": route,
            "/real/robots.txt": text("User-agent: *\nDisallow: /a"),
            "*": links("a"),
        }
    )
    crawl(s.url)
    assert s.asked == asked


def test_a_failing_robots_txt_allows_nothing(site, crawl):
    s = site({"/robots.txt": answer(status=500), "/": "home"})
    with pytest.raises(CrawlError, match=r"robots\.txt answered 500"):
        crawl(s.url)
    assert s.asked == []


def test_obey_robots_off_ignores_the_file_and_the_tags(site, crawl):
    home = "<meta name=robots content=nofollow>" + links("a")
    s = site({"/robots.txt": text("User-agent: *\nDisallow: /"), "/": home})
    crawl(s.url, obey_robots=False)
    assert [visit.target for visit in s.visits] == ["/", "/a"]
