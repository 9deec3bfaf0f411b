import itertools
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopback import answer, links, moved
from spider_plugins.changes.words import _roughly, marked, passages

WORDS = ["tea", "leaf", "kettle", "water", "steep", "cup", "garden", "spring", "roast", "clay"]


def changes(output):
    return {url.split("/", 3)[3]: each["change"] for url, each in output.records.items()}


@pytest.mark.parametrize("stores", ["files", "warc"])
def test_markup_and_time_stamps_are_no_change(site, crawl, output, stores):
    numbers, price = itertools.count(), ["12"]
    s = site({
        "/": links("/nonce", "/feed", "/price"),
        "/nonce": lambda _: f"<script>{next(numbers)}</script><p id={next(numbers)}>Tea",
        "/feed": lambda _: answer(f"<feed><updated>{next(numbers)}</updated>", kind="text/xml"),
        "/price": lambda _: price[0],
    })  # fmt: skip
    crawl(s.url, stores=stores)
    price[0] = "15"
    summary = crawl(s.url, stores=stores)
    expected = {"": "unchanged", "nonce": "touched", "feed": "touched", "price": "changed"}
    assert changes(output) == expected
    assert summary.headline.startswith("3 saved, 1 unchanged")
    assert "{" not in (output.path / "spider.log").read_text()


def test_hidden_text_is_no_change(site, crawl, output):
    s = site({"/": lambda v: f"Tea<p hidden>{v.time}</p><i style='display: none'>{v.time}</i>"})
    crawl(s.url)
    assert crawl(s.url).changes == {"touched": 1}
    assert len(output.bodies("history")) == 1


def test_a_page_is_gone_once_and_new_when_it_returns(site, crawl, output):
    s = site({"/": links("/a"), "/a": "a"})
    crawl(s.url)
    del s.routes["/a"]
    assert [crawl(s.url).changes["gone"] for _ in range(2)] == [1, 0]
    s.routes["/a"] = "a"
    assert crawl(s.url).changes["new"] == 1


def test_a_move_is_followed_and_old_versions_of_a_stylesheet_are_let_go(site, crawl, output):
    sheet = "<link rel=stylesheet href=/s.css?v={}>"
    s = site({"/": sheet.format(1) + links("/a"), "*": "page"})
    crawl(s.url)
    s.routes |= {"/": sheet.format(2), "/a": moved("/b", 301)}
    crawl(s.url)
    assert changes(output) == {"": "changed", "a": "moved", "b": "new", "s.css?v=2": "new"}


def test_each_page_has_its_own_sentence_and_an_added_link_is_news(site, crawl, output):
    def routes(days, link):
        pages = {f"/{n}": f"<h1>Rule {n}</h1><p>{days} days" for n in range(2)}
        return {"/": links(*range(9)), "/8": f"<p>Files<p>{link}", "*": "page"} | pages

    s = site(routes(30, ""))
    crawl(s.url)
    s.routes = routes(14, "<a href=/7>Recall</a>")
    crawl(s.url)
    report = (output.path / "changes.html").read_text()
    assert "Rule 0" in report and "Rule 1" in report and "<details" not in report


def blog(posts, menu):
    """Each post has a page, and lists of three quote their first words."""
    nav = f"<nav>{menu}</nav>"
    routes = {f"/post/{n}": f"<title>Post {n}</title>{nav}<p>{text}" for n, text in posts.items()}
    for page, start in enumerate(range(0, 12, 3)):
        quotes = (
            f"<h2><a href=/post/{n}>Post {n}</a></h2><p>{' '.join(text.split()[:30])} …"
            for n, text in list(posts.items())[start : start + 3]
        )
        routes[f"/{page or ''}"] = nav + "".join(quotes) + "<p>" + links("/1", "/2", "/3")
    return routes


def test_the_report_shows_each_edit_once_and_the_post_first(site, crawl, output, browser):
    dice = random.Random(1)
    posts = {n: " ".join(dice.choices(WORDS, k=36)) for n in range(12)}
    s = site(blog(posts, "Home"))
    crawl(s.url)
    assert not (output.path / "changes.html").exists()
    posts[7] = "&lt;script>x&lt;/script> " + "y" * 200 + " " + posts[7]
    del posts[1]
    s.routes = blog(posts, "Home Contact")
    crawl(s.url)
    crawl(s.url, job="check")

    page = browser.new_page(viewport={"width": 360, "height": 700})
    page.goto((output.path / "changes.html").as_uri())
    titles = page.locator("section > h2, section > details > summary").all_inner_texts()
    assert [title for title in titles if not title.startswith("All ")] == [
        "changed Post 7",
        "gone Post 1",
        "changed The same on 15 pages",
        "4 pages changed only where other pages are listed",
    ]
    shown = [each[:18] for each in page.locator("ins:visible").all_inner_texts()]
    assert shown == ["<script>x</script>", "Contact"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.click("text=before")
    assert "/history/" in page.url and "script" not in page.inner_text("p")
    page.close()


def test_a_short_line_is_shown_with_the_one_before_it():
    [passage] = passages(["Sencha", "12 euros", "end"], ["Sencha", "15 euros", "end"])
    assert marked(passage) == [
        ("same", "Sencha ¶ "),
        ("del", "12 "),
        ("ins", "15 "),
        ("same", "euros "),
    ]
    assert ("ins", "红") in marked(["", "我喜欢绿茶", "我喜欢红茶"])


def test_huge_pages_give_few_and_short_passages():
    old = [f"line {n}" for n in range(100_000)]
    found = passages(old, [re.sub("0$", "x " * 9, line) for line in old])
    assert (len(found), found[1]) == (31, ["line 9", "line 10", "line 1" + "x " * 8 + "x"])


@given(*[st.lists(st.sampled_from("abcde"), max_size=12)] * 2)
def test_the_rough_differences_turn_the_old_into_the_new(old, new):
    edited = list(old)
    for start, end, new_start, new_end in reversed(list(_roughly(old, new))):
        edited[start:end] = new[new_start:new_end]
    assert edited == new


@pytest.mark.parametrize("stores", ["files", "warc"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<p>Sold out</p><p hidden>In stock</p>", "<p hidden>Sold out</p><p>In stock</p>"),
        ("<body style='display:none'>10", "<body style='display:none'>99"),
        ("<div hidden><main>10</main></div>", "<div hidden><main>99</main></div>"),
    ],
)
def test_text_that_comes_into_view_is_a_change(site, crawl, stores, old, new):
    s = site({"/": old})
    crawl(s.url, stores=stores)
    s.routes["/"] = new
    assert crawl(s.url, stores=stores).changes == {"changed": 1}
