import pytest
import tinycss2
from hypothesis import given
from hypothesis import strategies as st

from spider_base.markup import syntaxes

SYNTAXES = [syntaxes.single, syntaxes.lazy, syntaxes.srcset, syntaxes.refresh, syntaxes.css]


def hrefs(syntax, value):
    return [span.href for span in syntax(value)]


@pytest.mark.parametrize(
    ("syntax", "value", "expected"),
    [
        (syntaxes.srcset, " ,a 1x,b,, c,d 2w , data:x,y", ["a", "b", "c,d", "data:x,y"]),
        (syntaxes.refresh, "5", []),
        (syntaxes.refresh, " 0.5 , URL = 'a b'c", ["a b"]),
        (syntaxes.refresh, "0;url=a?b=1;c ", ["a?b=1;c"]),
        (syntaxes.refresh, "0; url=", []),
        (syntaxes.css, r"a{b:url( c\ \31 .png );d:URL('e)');f:myurl(g)}", ["c 1.png", "e)"]),
        (
            syntaxes.css,
            "/* url(a) */ b{content:'url(c)'} @import url(d) screen;@import'e';",
            ["d", "e"],
        ),
        (syntaxes.css, "a{b:image-set('c' type('image/png'),url(d) 2x);content:'e'}", ["c", "d"]),
        (syntaxes.css, r"a{b:url(c\  )}", ["c "]),
        (syntaxes.css, "@namespace url(a);@supports (b:url(c)){d{e:url(f)}}", ["f"]),
    ],
)
def test_syntaxes(syntax, value, expected):
    assert hrefs(syntax, value) == expected


PIECES = [
    *[
        "url(",
        ")",
        "'",
        '"',
        "\\",
        ",",
        ";",
        "1",
        "x",
        "/*",
        "*/",
        "@import",
        "image-set(",
        "location=",
        "javascript:",
        ".",
    ],
    " ",
    "\n",
]


@given(
    st.sampled_from(SYNTAXES), st.lists(st.sampled_from(PIECES) | st.text(max_size=2)).map("".join)
)
def test_spans_are_in_order_and_inside_any_value(syntax, value):
    edges = [edge for span in syntax(value) for edge in span[:2]]
    assert [0, *edges, len(value)] == sorted([0, *edges, len(value)])


@pytest.mark.parametrize(
    "piece", ["url(", "url('", "/*", "'\\", "( ", ", ", "1 ", "location ", "\\"]
)
def test_a_long_hostile_value_ends(piece):
    for syntax in SYNTAXES:  # A pattern that backtracks would take hours.
        assert len(hrefs(syntax, "0;url(" + piece * 100_000)) <= 100_001


def urls_by_tinycss2(tokens):
    for token in tokens:
        if token.type == "url":
            yield token.value
        elif token.type == "function" and token.lower_name == "url":
            yield from (each.value for each in token.arguments if each.type == "string")
        else:
            yield from urls_by_tinycss2(
                getattr(token, "content", None) or getattr(token, "arguments", [])
            )


URLS = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), min_size=1, max_size=8)


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["url({u})", "url( {s} )", "{s}", "/*{u}*/", "f(url({s}))"]), URLS
        )
    )
)
def test_css_links_agree_with_a_real_css_parser(parts):
    spell = tinycss2.serializer
    values = (
        form.format(u=spell.serialize_url(u), s=f'"{spell.serialize_string_value(u)}"')
        for form, u in parts
    )
    sheet = "a{b:" + " ".join(values) + "}"
    expected = urls_by_tinycss2(tinycss2.parse_component_value_list(sheet))
    assert [h.strip() for h in hrefs(syntaxes.css, sheet) if h.strip()] == [
        u.strip() for u in expected if u.strip()
    ]
