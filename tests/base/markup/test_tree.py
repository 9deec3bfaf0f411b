import pytest

from spider_base.markup.tree import parse_html, shown_lines, shown_text


@pytest.mark.parametrize(
    ("markup", "tag", "texts"),
    [
        ("<h3><p>Tea</p></h3><p>Rest", "h3", ["Tea"]),
        ("<b>One<p>two</p>three</b>", "b", ["One two three"]),
        ("<a href=/><table><tr><td>Cell</td></tr></table></a>", "a", ["Cell"]),
        ("<b><p>One<p>Two</b><h2><p>Three</p></h2>", "p", ["One", "Two", "Three"]),
        (
            "<h3><p>Tea</p></h3><textarea><b><p>a</p></b></textarea>",
            "textarea",
            ["<b><p>a</p></b>"],
        ),
        ("<div>In stock<span hidden>Sold out</span></div>", "div", ["In stock"]),
        ("<div>A <span id=more hidden>story</span></div>", "div", ["A story"]),
    ],
)
def test_an_element_has_the_text_that_a_browser_gives_it(markup, tag, texts):
    assert list(map(shown_text, parse_html(markup).iter(tag))) == texts


@pytest.mark.parametrize(
    "markup",
    [
        '<div hidden id="S:1a">Tea</div>',
        '<div class=read-more style="display:none">Tea</div>',
        '<div x-show=open style="display: none">Tea</div>',
        "<input type=submit value=Tea><input type=hidden value=token><p hidden>No",
    ],
)
def test_text_that_a_script_or_a_click_shows_counts_as_read(markup):
    assert shown_lines(parse_html(markup)) == ["Tea"]
