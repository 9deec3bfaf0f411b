import json
from pathlib import Path

import pytest

from loopback import answer, links, tagged, tree
from mini_spider import ConfigError


def items(output):
    return list(map(json.loads, output.lines("items.jsonl")))


@pytest.mark.parametrize(
    ("selector", "values"),
    [
        ("p.x", ["One two", "三"]),
        ("p.x::text", ["One", "三"]),
        ("a, img::attr(title)", ["T"]),
        ("//a/@title", ["T"]),
        ("(//p)[2]", ["三"]),
        ("count(//p)", ["2"]),
        ("h1", []),
        ("table", ["12 34"]),
    ],
)
def test_css_and_xpath(site, crawl, output, selector, values):
    s = site(
        {
            "/": "<p class=x> One\n <a title=T>two</a></p><P class='y x'>三</p>"
            "<table><td>1<b>2</b><td>34<script>z"
        }
    )
    crawl(s.url, sections={"extract": {"Field": selector}})
    assert items(output) == [{"url": s.url, "Field": values}]


@pytest.mark.parametrize("selector", ["p..x", "//p[", "nosuch(//p)", "//p[nosuch()]", ""])
def test_a_bad_selector_is_a_conf_error(spider, selector):
    with pytest.raises(ConfigError, match=r"\[extract\] field"):
        spider("a.test", sections={"extract": {"field": selector}})


def test_items_are_whole_and_single_after_a_resume_and_a_refresh(site, crawl, output):
    s = site(tree(9) | {"/8": tagged("<h1>page 8</h1>")})
    options = {"sections": {"extract": {"title": "h1"}}, "retries": 0}
    crawl(s.url, max_pages=4, **options)
    crawl(s.url, **options)
    first = items(output)
    assert [item["title"] for item in first] == [[]] + [[f"page {n}"] for n in range(1, 9)]
    s.routes["/2"] = answer(status=500)
    crawl(s.url, **options)
    assert items(output) == first


def test_the_json_example_follows_an_api(site, crawl):
    def api(value):
        return answer(json.dumps(value), kind="application/json")

    s = site(
        {
            "/": api({"items": [{"url": "/a"}], "next": "?p=2"}),
            "/?p=2": api({"next": None}),
            "/a": links(),
        }
    )
    example = Path(__file__).parents[2] / "examples/json_api.py"
    assert crawl(s.url, sections={f"plugin:{example}": {}}).saved == 3
