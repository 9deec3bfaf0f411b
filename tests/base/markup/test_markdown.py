import itertools

import pytest

from loopback import answer, links, tree
from spider_base.markup.markdown import markdown_of

MENU = "<nav><a href=/>Menu</a></nav>"
LONG = "Words " * 30 + "end"


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        (f"{MENU}<main><h1>A<a href=#a>¶</a></h1><footer>Edit</footer></main>Rest", "# A"),
        ("<div class=navheader>Up</div><p>Some text<div id=site-footer>End</div>", "Some text"),
        ("<div class=with-sidebar>Long text</div><aside><a href=/>Ad</a></aside>", "Long text"),
        ("<ul><li><a href=../b title=t>B</a><a href=c></a></ul>", "- [B](http://a.test/b)"),
        (MENU, "[Menu](http://a.test/)"),
        ("<div class=highlight-c><div><pre>a<b>*</b>\n b</pre>", "```c\na*\n b\n```"),
        ("<table><td class=linenos>1<td><pre>x</pre></table>", "```\nx\n```"),
        ("<table><tr><th>A<tr><td>1|2</table>", "| A |\n| --- |\n| 1\\|2 |"),
        ("<h2><button>Why?</button></h2><button>Copy</button>", "## Why?"),
        ("<x-a><template shadowrootmode=open>In</template></x-a><template>No</template>", "In"),
        ("<a href=javascript:x()>&lt;script&gt;</a>", "\\<script>"),
        ("<pre class=language-py><code>a<br>b</code></pre>", "```py\na\nb\n```"),
        ("<pre data-language=py><code><div>a</div><div>b</div></code></pre>", "```py\na\nb\n```"),
        ("<header><h1>Title</h1></header><p>A longer text", "# Title\n\nA longer text"),
        ("<p>The post<article>A reply</article>", "The post\n\nA reply"),
        ("<div id=content>Skip</div><p>The whole post", "Skip\n\nThe whole post"),
        ("<p>Our dishes today<div id=menu>Soup</div>", "Our dishes today\n\nSoup"),
        ('<main>Loading</main><div hidden id="S:0">Text</div>', "Loading\n\nText"),
        ("<p>10<sup>3</sup>, then <button>Save</button>", "10^3^, then Save"),
        ("<p>A long text<div class=sidebar>Tip</div><ul class=docnav><li>Up", "A long text\n\nTip"),
        ("<div>" * 50_000 + "deep", "deep"),
        ("<p>All the plans<div class=card-footer>9 euros</div>", "All the plans\n\n9 euros"),
        (f"<article>{LONG}</article><section><h2>Eggs</h2>Two", f"{LONG}\n\n## Eggs\n\nTwo"),
        (f"<article>{LONG}</article><div><h2>More</h2><a href=/>Other posts</a>", LONG),
        ("<button class=accordion>Why?</button><div role=region hidden>So", "Why?\n\nSo"),
        ("<p><math><annotation encoding=x-tex>a_1 \\pi</annotation></math>", "$a_1 \\pi$"),
        ("<math><mfrac><mn>1</mn><msup><mi>x</mi><mn>2</mn></msup></mfrac>", r"$\frac{1}{x^{2}}$"),
        ("<math><msqrt><mi>a</mi><mo>&lt;</mo><mi>b</mi></msqrt><mo>%</mo>", r"$\sqrt{a< b}\%$"),
        ("<math><semantics><mi>a</mi><annotation>other</annotation></semantics>", "$a$"),
        ("<math><mfrac><mn>1</mn></mfrac></math>", "$1$"),
        (f"<header><h1><a href=e>Post</a></h1></header><p>{LONG}", f"# Post\n\n{LONG}"),
        (f"<header><h1><a href=/>Site</a></h1></header><p>{LONG}", LONG),
        (
            "<table><tr><td>Plan<td>Has<tr><td>Free<td><ul><li>Mail</table>",
            "| Plan | Has |\n| --- | --- |\n| Free | * Mail |",
        ),
        (f"<table><tr><td>A<td>B<tr><td>C<td><p>D<p>{LONG}", f"A\n\nB\n\nC\n\nD\n\n{LONG}"),
        ("<img src=data:,a data-lazy-src=a><img src=data:,b>", "![](http://a.test/d/a)"),
        ("<button class=faq-toggle>Why?</button><p class=faq-answer hidden>So", "Why?\n\nSo"),
        ("<p>Shown<p hidden>No<p class=accordion-panel hidden>Later", "Shown\n\nLater"),
        ("<p><b class=sr-only>$9.99</b><b aria-hidden=true>$9<b>99</b></b>", "$9.99"),
        ("<table><tr><th>A<tr><td><svg aria-label=Yes></svg></table>", "| A |\n| --- |\n| Yes |"),
        (
            "<title>Tea | Shop</title><header><h1>Tea</h1><p>Hot</header><main>Text",
            "# Tea\n\nHot\n\nText",
        ),
        ("<title>Tea | Shop</title><header><h1>Shop</h1><p>Hot</header><main>Text", "Text"),
        (f"<div class='post category-cookies'>Flour</div><p>{LONG}", f"Flour\n\n{LONG}"),
        ("<pre><code><span class=ln>1</span>x</code></pre>", "```\nx\n```"),
        ("<p><i class=sr-only>Sale</i><span aria-hidden=true>$9.99</span>", "$9.99"),
        (
            "<table><tr><th>A<tr><td><svg aria-label=Yes></svg>Yes</table>",
            "| A |\n| --- |\n| Yes |",
        ),
        ("<title>Shop | Tea</title><h1>Shop</h1><main><h2>Tea</h2></main>", "## Tea"),
        ("<title>Tea</title><h1><img src=logo></h1><p>Slogan<main>Text", "Text"),
        ("<img srcset='a 1x, b 2x'>", "![](http://a.test/d/a)"),
        ("<table><tr><th>A<tr><td><i class=sr-only>No</table>", "| A |\n| --- |\n| *No* |"),
        ("<?xml version='1.0'?><html><script src='a'/><body>Text</body></html>", "Text"),
    ],
    ids=itertools.count(),
)
def test_the_main_content(markup, expected):
    assert markdown_of(markup, "http://a.test/d/e") == expected + "\n"


def test_the_store_rewrites_what_has_changed_and_removes_what_is_gone(site, crawl, output):
    s = site({"/": '<title>"Tea"</title><img src=i.png>' + links("a.html", "b.html", "c.html")})
    s.routes |= {f"/{name}.html": f"<p>no<p class=it>{name}" for name in "abc"}
    options = {"stores": "markdown", "sections": {"markdown": {"content": ".it"}}}
    crawl(s.url, **options)
    [folder] = (output.path / "markdown").iterdir()
    head = f'---\nurl: "{s.url}"\ntitle: "\\"Tea\\""\n---\n\n![]({s.url}i.png)'
    assert (folder / "index.md").read_text().startswith(head)
    first = (folder / "a.md").stat().st_ino
    s.routes |= {"/b.html": "<p class=it>new", "/c.html": answer(status=404)}
    crawl(s.url, **options)
    assert sorted(path.name for path in folder.iterdir()) == ["a.md", "b.md", "index.md"]
    assert (folder / "b.md").read_text().endswith("\n\nnew\n")
    assert ((folder / "a.md").stat().st_ino, "/i.png" in s.asked) == (first, False)


def test_metadata(site, spider):
    head = """<html lang=de><title> T </title><meta name=Description content=D>
    <meta property=og:type content=book><script type=application/ld+json>[{"a": 1}]</script>
    <script type=application/ld+json>{</script>Text"""
    [metadata] = (page.metadata for page in spider(site({"/": head}).url).pages())
    assert list(metadata.values()) == ["T", "D", "de", [{"a": 1}], {"type": "book"}]


def test_a_content_selector_that_never_matches_is_named(site, crawl):
    summary = crawl(site(tree(3)).url, stores="markdown", sections={"markdown": {"content": ".no"}})
    assert [table.rows for table in summary.tables if table.problem and table.rows] == [
        [("content", ".no")]
    ]


def test_a_page_that_a_script_also_loads_has_its_markdown(site, crawl, output):
    s = site({"/": '<script>import("./a")</script>' + links("a"), "/a": "<p>The page"})
    crawl(s.url, stores="markdown", render="never")
    assert any(b"The page" in text for text in output.bodies("markdown"))
