from loopback import links, tree
from spider_plugins.strategies import terms_of


def test_depth_first(site, crawl):
    s = site(tree(8))
    crawl(s.url, strategy="dfs", thread_count=1)
    assert s.asked == ["/", "/1", "/2", "/4", "/5", "/3", "/6", "/7"]


def test_terms_are_stems_and_pairs_of_characters():
    assert terms_of("Indexes, 太阳能 SQL 茶") == ["index", "太阳", "阳能", "sql", "茶"]


def test_focused_goes_by_text_then_url_then_page(site, crawl):
    s = site({
        "/": links("/n1", "/n2", "/indexing") + "<a href=/t>关于太阳能</a>",
        "/indexing": "<title>Indexes</title>" + links("/child", "/n2"),
        "*": "other things",
    })  # fmt: skip
    s.routes["/"] = s.routes["/"].replace("to /indexing", "here")
    crawl(s.url, strategy="focused", topic="indexes 太阳能", thread_count=1)
    assert s.asked == ["/", "/t", "/indexing", "/n2", "/child", "/n1"]
