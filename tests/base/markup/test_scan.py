"""The scan builds no tree, so it is held against what lxml's tree of the same page holds."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spider_base.markup import syntaxes
from spider_base.markup.places import ANY_ELEMENT, ELEMENTS, places
from spider_base.markup.scan import add_spans, scan
from spider_base.markup.tree import parse_html, text_of
from spider_base.urls import MAX_URL_LENGTH, resolve_all

ROOT = Path(__file__).parents[3]


def by_lxml(text):
    hrefs, root = {}, parse_html(text)
    for element in root.iter():
        attributes = dict(element.items())
        for name, place in (dict(places(element.tag, attributes)) | ANY_ELEMENT).items():
            add_spans(hrefs, place.syntax(attributes.get(name, "")), place.kind)
        if element.tag == "style":
            add_spans(hrefs, syntaxes.css(element.text or ""), "asset")
    return pairs(hrefs), set(root.xpath("descendant-or-self::*/@id | //a/@name"))


def pairs(hrefs):
    return {(kind, href) for kind, texts in hrefs.items() for href in texts if href.strip()}


def by_scan(text):
    found = scan(text.encode(), "text/html; charset=utf-8", anchors=True)
    return pairs(found.hrefs), set(found.anchors)


NAMES = sorted({name for each in ELEMENTS.values() for name in each} | set(ANY_ELEMENT))
VALUES = ["a.png", "b/c#d", "'e f.js'", '"url(g.png)"', "'h 1x, i 2x'", "'0;j'", "k?l&amp;m", "茶."]
OTHERS = ["id=n", "name=src", "rel=icon", "rel=stylesheet", "type=image", "http-equiv=refresh"]
ATTRIBUTES = st.sampled_from(OTHERS) | st.builds(
    "{}={}".format, st.sampled_from(NAMES), st.sampled_from(VALUES)
)
# A second <body> is the one place where the parsers are known to differ from browsers.
TAGS = st.sampled_from([*sorted(ELEMENTS.keys() - {"body"}), "p", "div", "svg", "noscript", "A"])
PIECES = st.one_of(
    st.builds(
        lambda tag, rest: f"<{tag} {' '.join(rest)}>", TAGS, st.lists(ATTRIBUTES, max_size=4)
    ),
    st.builds("</{}>".format, TAGS),
    st.sampled_from(["text", "<!--", "-->", "<", "<style>a{b:url(s)}</style>", "</html>", "&"]),
)


@given(st.lists(PIECES, min_size=5, max_size=30).map("".join))
def test_any_markup_gives_the_links_and_anchors_that_lxml_finds(text):
    assert by_scan(text) == by_lxml(text)
    assert pairs(scan(text.encode(), None).hrefs) == by_lxml(text)[0]


@pytest.mark.parametrize("tag", ELEMENTS)
def test_every_place_in_the_table_is_scanned(tag):
    values = " ".join(f"{name}='0;{n}.png'" for n, name in enumerate(ELEMENTS[tag]))
    text = f"<{tag} {values} rel=preload type=image name=src http-equiv=refresh>"
    assert by_scan(text) == by_lxml(text)
    assert len(by_scan(text)[0]) == len(ELEMENTS[tag])


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/site/**/*.html")), ids=lambda p: p.stem)
def test_link_texts_are_lxmls(path):
    text = path.read_text("utf-8")
    anchors = [each for each in parse_html(text).iter("a") if not each.xpath(".//img")]
    expected = {each.get("href"): text_of(each) for each in reversed(anchors)}
    found = scan(text.encode(), "text/html; charset=utf-8", anchors=True).hyperlinks()
    assert found.keys() >= expected.keys() != set()
    assert all(found[href] == label for href, label in expected.items() if "index" not in href)


def test_an_element_is_read_in_the_encoding_of_its_page():
    code = "write('<meta charset=gbk>'); import('./café.js')"
    found = scan(
        f"<script>{code}</script><IMG/SRC=é alt=à>".encode("cp1252"), "text/html; charset=cp1252"
    )
    assert (found.inline_scripts, found.hrefs["image"]) == ([code], {"é": "à"})


def test_facts():
    found = scan(
        b"<title> A  b</title><base href=/x/><link rel=Canonical href=c><script>no</script>"
        b"<meta name=robots content=NoIndex><h1>Head</h1><p>text<area href='m#n' alt=Map>",
        None,
    )
    assert (found.title, found.text) == ("A b", "A b Head text")
    assert (found.base_for("http://a.test/p"), found.canonical) == ("http://a.test/x/", "c")
    assert (found.robots, found.hyperlinks()) == (["robots: noindex"], {"m#n": "Map"})


@pytest.mark.parametrize(
    "body",
    [
        "<a href=x><b>unclosed" * 100_000,
        "<a href=x" + " " * 2_000_000 + ">",
        "<a href=x " + " ".join(f"a{n}=1" for n in range(60_000)) + ">",
        "<a href=x></a>" + "<template><p>" * 10_000,
        "<a href=x></a>" + "<link><input src><meta content=no><iframe/><script/><style/>" * 10_000,
        "<a href=x></a>" + "<object data=#><source><param><area>" * 10_000,
    ],
    ids=lambda body: body[:30],
)
def test_odd_markup_is_scanned_to_its_end(body):
    assert "x" in scan(body.encode(), "text/html; charset=utf-8", anchors=True).hrefs["page"]


def test_links_below_an_endless_base_become_one_refused_url():
    base = "http://a.test/" + "b" * 90_000 + "/"
    assert resolve_all(["1", "2", "/x", "https://b.test"], base) == [
        *[base[: MAX_URL_LENGTH + 1]] * 2,
        "http://a.test/x",
        "https://b.test/",
    ]


@pytest.mark.parametrize("options", ["job='check'", "strategy='focused', topic='tea'"])
def test_a_crawl_that_selects_nothing_builds_no_tree(options):
    code = f"""import sys, mini_spider
mini_spider.Spider("./examples/site", {options}).run()
assert "spider_base.markup.tree" not in sys.modules"""
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
