import pytest

from loopback import links

RULES = """\ufeff# Old addresses\r
/old            /new.html\r
/gone           /new.html          410\r
/lost           /nowhere           301\r
/blog/*         /posts/:splat      302  # For now.\r
/news/:year/:id /posts/:id\r
/store id=:id   /posts/:id         301\r
/page           /nowhere\r
/forced         /new.html          301!\r
/posts/*        /posts/v2/:splat   301\r
/faq            /new.html#none\r
/nz             /new.html          302  Country=nz\r
/api/*          https://api.example/:splat  200\r
/alias          /new.html          200\r
https://other.example/*  /new.html 301!\r
nonsense\r
"""
FILES = {name: name for name in ("new.html", "posts/a.html", "page.html", "forced.html")}


@pytest.mark.parametrize(
    ("path", "status", "location"),
    [
        ("old", 301, "/new.html"),
        ("old/", 301, "/new.html"),
        ("old?x=1", 301, "/new.html"),
        ("Old", 404, None),
        ("old/more", 404, None),
        ("gone", 410, None),
        ("blog/x/y", 302, "/posts/x/y"),
        ("blog", 302, "/posts/"),
        ("blogs", 404, None),
        ("news/2020/a", 301, "/posts/a"),
        ("news/2020", 404, None),
        ("store?id=a", 301, "/posts/a"),
        ("store", 404, None),
        ("page", 200, None),
        ("forced", 301, "/new.html"),
        ("posts/v2/typo", 404, None),
        ("nz", 404, None),
        ("api/users", 302, "https://api.example/users"),
        ("alias", 200, None),
    ],
)
def test_a_folder_answers_as_its_redirects_file_says(public, crawl, output, path, status, location):
    folder = public(FILES | {"index.html": links("/" + path), "_redirects": RULES})
    crawl(folder, external="none")
    record = output.records["http://public.localhost/" + path]
    moved = record["location"] and record["location"].removeprefix("http://public.localhost")
    assert (record["status"], moved) == (status, location)


def test_a_check_reports_only_the_redirects_that_lead_nowhere(public, crawl, output):
    folder = public(FILES | {"index.html": links("/old", "/lost", "/faq"), "_redirects": RULES})
    assert crawl(folder, job="check", external="none").status == 1
    assert output.broken == [
        ("http://public.localhost/lost", "http://public.localhost/"),
        ("http://public.localhost/new.html#none", "http://public.localhost/faq"),
    ]


def test_a_rule_for_all_paths_hides_no_broken_link(public, crawl, output):
    home = "<!doctype html><h1>Home</h1>" + links("/typo", "/lost.pdf")
    crawl(public({"index.html": home, "_redirects": "/* /index.html 200"}), job="check")
    assert output.records["http://public.localhost/typo"]["outcome"] == "unverified"
    assert {url for url, _ in output.broken} == {"http://public.localhost/lost.pdf"}
