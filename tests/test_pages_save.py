import errno
import os
import re
import unicodedata
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopback import answer, links, tagged, tree
from mini_spider import CrawlError
from pages_save import file_name
from spider_base.urls import resolve


@pytest.mark.parametrize(
    ("url", "kind", "name"),
    [
        ("https://a.test/", "text/html", "a.test/index.html"),
        ("http://a.test/b/c.css", "text/css", "a.test+http/b/c.css"),
        ("http://a.test:81/3.11/c.tar.gz", "application/gzip", "a.test+81/3.11/c.tar.gz"),
        (f"https://a.test/{quote('产品/a b.png')}", "image/png", "a.test/产品/a b.png"),
        ("https://a.test/b.html/c.js", "text/javascript", "a.test/b.html~/c.js"),
        ("https://a.test/en-US/a.html", "text/html", "a.test/en-US~#/a.html"),
        ("https://a.test/about", "text/html", "a.test/about~#.html"),
        ("https://a.test/Read.html", "text/html", "a.test/Read~#.html"),
        ("https://a.test/i.php?id=7", "image/jpeg", "a.test/i.php@id=7~#.jpg"),
    ],
)
def test_names_are_readable(url, kind, name):
    assert re.sub("~[a-z2-7]{10}", "~#", file_name(url, kind)) == name


PIECES = "/ / a A index .html .HTML .bin . .. %2E %2F %5C %00 %20 ~ ? @ _ : "
PIECES += "con é e\u0301 %c3%a9 ı i ß ſ s +"
URLS = st.builds(
    lambda origin, pieces: resolve(origin + "/" + "".join(pieces)),
    st.sampled_from(
        ["https://a", "http://a", "http://a:443", "https://a+http", "https://a.", "https://con"]
    ),
    st.lists(st.sampled_from([*PIECES.split(), "x" * 90, "长" * 40]), max_size=6),
)
KINDS = st.sampled_from(["text/html", "text/plain", "image/png", "a/../..", ""])


def as_a_file_system_sees(name):
    return unicodedata.normalize("NFD", name).upper().casefold()


@given(st.dictionaries(URLS, KINDS, min_size=30, max_size=60))
def test_no_two_urls_share_a_name_and_no_file_is_anothers_folder(pages):
    names = {as_a_file_system_sees(file_name(url, kind)) for url, kind in pages.items()}
    assert len(names) == len(pages)
    assert not any(name.startswith(other + "/") for name in names for other in names)


@given(URLS | st.text().map(lambda path: resolve("http://[::1]/" + path)), KINDS)
def test_every_name_suits_linux_macos_and_windows(url, kind):
    for part in file_name(url, kind).split("/"):
        assert 0 < len(part.encode()) < 130
        assert not re.search(r'[<>:"\\|?*\0-\x1f]|[. ]$|^\.', part)
        assert not re.match(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)", part)


def test_every_replaced_body_is_kept(site, crawl, output):
    s = site({})
    for route in ("one", "two", "two", answer("three", kind="text/plain"), "one"):
        s.routes["/"] = route
        crawl(s.url)
    assert output.bodies() == [b"one"]
    assert output.bodies("history") == [b"one", b"three", b"two"]


def test_history_can_be_turned_off(site, crawl, output):
    s = site({})
    for s.routes["/"] in ("one", "two"):
        crawl(s.url, keep_history=False)
    assert (output.bodies(), output.bodies("history")) == ([b"two"], [])


def test_a_file_that_was_edited_is_fetched_again_and_the_edit_kept(site, crawl, output):
    s = site({"/": tagged("served")})
    crawl(s.url)
    (output.path / output.records[s.url]["path"]).write_text("edited")
    crawl(s.url)
    assert (output.bodies(), output.bodies("history")) == ([b"served"], [b"edited"])


def test_a_full_disk_stops_the_crawl_and_the_next_run_goes_on(site, crawl, output, monkeypatch):
    s, write = site(tree(30)), os.write

    def fill_up(file, data):
        if b"page 9<" in bytes(data):
            write(file, data[:5])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(file, data)

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", fill_up)
        with pytest.raises(CrawlError, match="No space left"):
            crawl(s.url)
    assert all(body.endswith(b"</a>") for body in output.bodies())
    assert not list(output.path.glob(".partial*"))
    assert crawl(s.url).saved == len(output.bodies()) == 30


def test_a_large_file_goes_through_the_disk_and_is_refreshed_there(site, spider, output):
    body = os.urandom(9 * 2**20)
    s = site({"/": links("/f.zip"), "/f.zip": tagged(body, "application/zip")})
    for unchanged in (False, True):
        page = [(p.not_modified, type(p.content), p.body) for p in spider(s.url).pages()][-1]
        assert page == (unchanged, type(output.path), body)
    assert body in output.bodies()
