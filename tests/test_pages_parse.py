import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st
from urllib3 import HTTPHeaderDict

from mini_spider import Page, Request
from pages_parse import parse_links
from spider_base.markup.formats import identify
from spider_base.values import Role, Task

BASE = "http://a.test/d/"


def parse(body, kind="text/html", role=Role.PAGE, **headers):
    body = body.encode() if isinstance(body, str) else body
    task = Task(BASE + "p?old", role=role)
    fields = HTTPHeaderDict(
        {k.replace("_", "-"): v for k, v in headers.items()}, **{"Content-Type": kind}
    )
    page = Page(Request(task, {}), task.url, 200, fields, *identify(task, kind, body), body)
    return parse_links(page, "mini_spider/1").found


def found(*arguments, **options):
    kinds = parse(*arguments, **options).items()
    return {f"{kind} {url.removeprefix(BASE)}" for kind, urls in kinds for url in urls}


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<A HREF=x#1></A><a href='./x#2'><a href=#top><a href=''><a name=n>", {"page x"}),
        ("<a href='?q=50%&r[]=|&copy=1'>", {"page p?q=50%&r[]=|&copy=1"}),
        ("<a href='http://me:pw@a.test/d/x'><a href='http://['><a href=tel:1>", {"page x"}),
        ("<base target=_top><base href=e/><base href=/no/><a href=x>", {"page e/x"}),
        ("<frameset><frame src=f></frameset>", {"embed f"}),
        ("<BODY BACKGROUND=b><table><tr><td BACKGROUND=t>", {"image b", "image t"}),
        (
            "<svg><a xlink:href=x><image href=i /><use href='s#id'/></a>",
            {"page x", "image i", "asset s"},
        ),
        ("<img srcset='a,b 1x,c (1,2), d'>", {"image a,b", "image c", "image d"}),
        ("<img data-src=l.png data-original=true data-lazy='{{a.b}}'>", {"image l.png"}),
        ("<div data-bg=b.jpg data-background=dark style='a:URL(s)'>", {"image s", "image b.jpg"}),
        ("<meta http-equiv=REFRESH content='0;x'><meta name=a content='1;y'>", {"page x"}),
        ("<link rel=stylesheet href=s><link rel=next href=n>", {"style s", "page n"}),
        (
            "<link rel=shortlink href=s><link rel=alternate type=text/xml+oembed href=o>"
            "<link rel=alternate type=application/atom+xml href=f><link rel=search href=q>"
            "<link rel=wlwmanifest href=w><link rel=manifest type=application/json href=m>",
            {"machine s", "machine o", "feed f", "page q", "machine w", "asset m"},
        ),
        ("<link rel=pingback href=x><link rev=made href=me@a.test><input src=y>", set()),
        (
            "<a href=\"JavaScript:window.open('x')\"><a href=\"javascript:location='y'+z\">",
            {"page x"},
        ),
        ("<template><a href={{x}}></template><noscript><img src=i></noscript>", {"image i"}),
        ("<iframe srcdoc='&lt;img src=i>'></iframe>", {"image i"}),
        ("<!-- <a href=c> --><script>'<a href=s>'</script><textarea><a href=t>", set()),
        ("</body></html><a href=x>", {"page x"}),
        (
            "<b>" * 5000 + "\x01<a href=x a\x02=1>t</a><style>a{b:url(s)}</style>",
            {"page x", "image s"},
        ),
        ("\0<a href=x><meta", {"page x"}),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_html_gives_what_a_browser_would_follow_or_load(markup, expected):
    assert found(markup) == expected


def test_links_keep_their_order_and_text():
    links = parse("<a href=b> B\n<i>b</i></a><a href=a><img alt=Pic></a><a href=b>again</a>")
    assert list(links["page"].items()) == [(BASE + "b", "B b"), (BASE + "a", "Pic")]
    assert parse("<a href=c><img alt=Logo>Home</a>")["page"] == {BASE + "c": "Home"}


@pytest.mark.parametrize(
    ("kind", "prefix", "encoding", "query"),
    [
        ("text/html", "", "utf-8", "%E6%97%A5"),
        ("text/html", "<meta charset=gb2312>", "gbk", "%C8%D5"),
        ("text/html; charset=shift_jis", "<meta charset=utf-8>", "cp932", "%93%FA"),
        ("text/html; charset=gbk", "", "utf-16", "%E6%97%A5"),
        ("", "<html>", "utf-8", "%E6%97%A5"),
    ],
)
def test_paths_go_out_as_utf8_and_queries_in_the_pages_encoding(kind, prefix, encoding, query):
    assert found(f"{prefix}<a href='日?日'>".encode(encoding), kind) == {f"page %E6%97%A5?{query}"}


def test_the_type_decides_what_is_parsed():
    assert found("<a href=x>", "text/plain") == set()
    assert found("@import 'a'; b{c:url(d)}", "text/css") == {"style a", "image d"}
    assert found("<svg><image href='i'/></svg>", "image/svg+xml") == {"image i"}
    assert found('@charset "big5";a{b:url(日)}'.encode("big5"), "text/css") == {"image %E6%97%A5"}
    assert found("<html xmlns='http://www.w3.org/1999/xhtml'><a href='x'/>", "text/xml") == {
        "page x"
    }
    assert found("", "text/plain", Refresh="1; url=x") == {"page x"}


@pytest.mark.parametrize(
    ("meta", "header", "kind"),
    [
        ("<meta name=Robots content='noindex,NOFOLLOW'>", "", "nofollow"),
        ("<meta name=mini_spider content=none>", "", "nofollow"),
        ("<meta name=otherbot content=nofollow><meta name=keywords content=none>", "", "page"),
        ("<meta name=robots content='max-image-preview:none'>", "", "page"),
        ("", "nofollow", "nofollow"),
        ("", "otherbot: noindex, nofollow", "page"),
    ],
)
def test_nofollow_counts_if_it_is_meant_for_us(meta, header, kind):
    links = found(meta + "<a href=x><img src=i>", X_Robots_Tag=header)
    assert links == {f"{kind} x", "image i"}


SITEMAP = f"""\n<?xml version="1.0"?><!-- a <b> c --><urlset xmlns="urn:x" xmlns:i="urn:i">
<url><loc>{BASE}a?x=1&y=2&amp;z</loc><i:image><i:loc>{BASE}no</i:loc></i:image></url>
<url><loc> <![CDATA[{BASE}b?&amp;]]> </loc></url></urlset>""".encode()


@pytest.mark.parametrize(
    "body", [SITEMAP, gzip.compress(SITEMAP), b"\xef\xbb\xbf" + SITEMAP], ids=range(3)
)
def test_sloppy_sitemaps_lose_nothing(body):
    assert found(body, "binary/any", Role.SITEMAP) == {"listed a?x=1&y=2&z", "listed b?&amp;"}


def test_plain_text_is_a_sitemap_only_where_one_is_expected():
    assert found(f"{BASE}a\r\n\r\n{BASE}b", "text/plain", Role.SEED) == {"listed a", "listed b"}
    assert found(f"{BASE}a", "text/plain") == set()


def test_a_sitemap_cannot_read_local_files(tmp_path):
    (tmp_path / "s").write_text("leaked")
    entity = f'<!DOCTYPE u [<!ENTITY e SYSTEM "{(tmp_path / "s").as_uri()}">]>'
    body = f"{entity}<sitemapindex><sitemap><loc>{BASE}&e;</loc></sitemap></sitemapindex>"
    assert found(body, "text/xml") == {"sitemap &e;"}


PIECES = (
    b"<a |<meta|<img |<urlset>|href=|srcset=|charset=| content=|'|>|/|\0|\xff\xfe|\x1f\x8b|&#|\n|="
)


@given(
    st.lists(st.sampled_from(PIECES.split(b"|")) | st.binary(max_size=3)).map(b"".join),
    st.sampled_from(["text/html", "text/css", "text/xml", ""]),
)
def test_any_bytes_give_links_that_can_be_stored(body, kind):
    for urls in parse(body, kind, Role.SEED).values():
        assert all(url.startswith("http") and url.isascii() for url in urls)
        assert not {"\n", "\0"} & set("".join([*urls, *urls.values()]))
