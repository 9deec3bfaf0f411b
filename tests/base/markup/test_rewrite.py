import pytest
from hypothesis import given
from hypothesis import strategies as st

from spider_base.markup.formats import Format, decode, encoding_of
from spider_base.markup.rewrite import rewrite

SAVED = {
    "http://a.test/d/x": "L",
    "http://a.test/d/q?a=1&copy=2": "Q",
    "http://a.test/d/%E6%97%A5": "J",
}


def edit(body, kind="text/html", form=Format.HTML):
    return rewrite(body, kind, form, "http://a.test/d/page", SAVED.get)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("<A  HREF = 'x#f' b>x</A>", '<a href="L#f" b>x</A>'),
        (
            "<a title='>' href=x><a href=#top><a href=''>",
            '<a title="&gt;" href="L"><a href=#top><a href=\'\'>',
        ),
        ('<a href="q?a=1&copy=2"><a href="q?a=1&amp;copy=2">', '<a href="Q"><a href="Q">'),
        (
            '<a class="c" href="x#f"><a href="y">',
            '<a class="c" href="L#f"><a href="http://a.test/d/y">',
        ),
        ('<a href="y?a&b">', '<a href="http://a.test/d/y?a&amp;b">'),
        ('<img srcset="x 1x,x 2x" data-src="./x">', '<img srcset="L 1x,L 2x" data-src="L">'),
        ('<p style="a:url(&quot;x&quot;)">', '<p style="a:url(&quot;L&quot;)">'),
        ("<style>a{b:url( x )}</style>", "<style>a{b:url( L )}</style>"),
        ('<meta http-equiv=refresh content="1; x">', '<meta http-equiv="refresh" content="1; L">'),
        ('<script src="x" integrity=i crossorigin></script>', '<script src="L"></script>'),
        ('<a href="../x"><base href="e/" target=t>', '<a href="L"><base target="t">'),
        (
            '<base href="/"><use href="#i" style="a:url(#g)">',
            '<base><use href="#i" style="a:url(#g)">',
        ),
        ('<img src="{{u}}" data-lazy="0.5" alt="&#1111111111111;">', None),
        ("<noscript><img src=x></noscript>", '<noscript><img src="L"></noscript>'),
        (
            "<td background=x><a style=a:url(x) href=x>",
            '<td background="L"><a style="a:url(L)" href="L">',
        ),
        (
            "<svg><style>a{b:url(x)}</style><a xlink:href=x>",
            '<svg><style>a{b:url(L)}</style><a xlink:href="L">',
        ),
        ("<a href=\"javascript:location='x'\">", "<a href=\"javascript:location='L'\">"),
        ('<form action="/find">', '<form action="http://a.test/find">'),
        (
            "<iframe srcdoc=\"<img src='x'>\"></iframe>",
            '<iframe srcdoc="&lt;img src=&quot;L&quot;&gt;"></iframe>',
        ),
        ("<!-- <a href=x> --><script>a<b; '<a href=x>'</script><textarea><a href=x>", None),
        ("<a href='mailto:x'>\n\0<b <i>1 < 2</html><", None),
    ],
)
def test_links_change_and_nothing_else(before, after):
    assert edit(before.encode()).decode() == (after or before)


@pytest.mark.parametrize(
    "encoding", ["gbk", "shift_jis", "euc-kr", "big5", "utf-8", "utf-16", "iso-2022-jp"]
)
def test_text_survives_without_the_header(encoding):
    page = "<!doctype html><head><meta charset=koi8-r></head><a href='日'>日本</a>"
    copy = edit(page.encode(encoding), f"text/html; charset={encoding}")
    text = decode(copy, encoding_of(copy, None))
    assert text.startswith("<!doctype html>")
    assert '<a href="J">日本</a>' in text


def test_bytes_that_are_no_text_are_kept():
    page = b"<meta charset=utf-8>\xff\x81<a href='x'>"
    assert edit(page) == page.replace(b"'x'", b'"L"')


def test_a_character_that_the_encoding_lacks_stays_a_reference():
    page = b'<meta charset=latin1><a title="\xe9&#26085;\x81" href="x">'
    assert edit(page) == page.replace(b'"x"', b'"L"')


def test_xml_keeps_its_letter_case():
    image = '<feImage preserveAspectRatio="none" l:href="{}"/>'
    svg = f'<svg xmlns:l="http://www.w3.org/1999/xlink" viewBox="0 0 1 1">{image}</svg>'
    assert edit(svg.format("x").encode(), "image/svg+xml", Format.SVG).endswith(
        svg.format("L").encode()
    )
    assert edit(svg.format("#x").encode(), "image/svg+xml", Format.SVG) == svg.format("#x").encode()


@pytest.mark.parametrize("size", [1, 7, 30])
def test_a_large_page_is_cut_only_between_its_tags(monkeypatch, size):
    monkeypatch.setattr("spider_base.markup.rewrite._PIECE", size)
    page = (
        b"""<p title='<a href=x>'><!--<a href=x>--><script>"<a href=x>"</script><a href="x">""" * 9
    )
    assert edit(page) == page.replace(b'href="x"', b'href="L"')


def test_a_stylesheet_is_rewritten_too():
    assert (
        edit("@import'x';a{b:url(日)}".encode(), "text/css", Format.CSS)
        == b"@import'L';a{b:url(J)}"
    )


PIECES = "<a |<p |<script>|</script>|<style>|<!--|-->|<base |title=|style=|'|\"|>|<|=|/| |x|&"


@given(st.lists(st.sampled_from(PIECES.split("|"))).map("".join))
def test_a_page_without_links_is_left_as_it_is(page):
    page += "'\">" * 3  # A tag that the file's end cuts off is dropped, as browsers drop it.
    assert edit(page.encode()) == page.encode()


@pytest.mark.parametrize("piece", ["<a ", "<p a='", "<!--", "<script>", "<script ", "<", "<p a=b"])
def test_a_long_hostile_page_ends(piece):
    page = (piece * 100_000 + "'>'>").encode()
    assert edit(page) == page
