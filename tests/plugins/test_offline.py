import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from loopback import answer, links, moved, tagged, text

ROOT = Path(__file__).parents[2]


def test_chromium_browses_the_copy_of_the_example_site(crawl, output, browser):
    crawl(ROOT / "examples/site")
    page, requested, failed = browser.new_page(), [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("requestfailed", lambda request: failed.append(request.url))
    page.goto((output.path / "offline/index.html").as_uri())
    page.wait_for_selector(".cards")
    for label, title in (
        ("中文", "一片叶子，多种茶"),
        ("Brewing", "Brewing"),
        ("Green", "Green tea"),
    ):
        page.wait_for_load_state()
        page.click(f"nav >> text={label}")
        page.wait_for_load_state()
        assert page.title() == title
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    assert page.evaluate("getComputedStyle(document.body).fontSize") == "18px"
    assert page.get_attribute("text=white tea", "href") == "http://site.localhost/teas/white.html"
    page.close()
    assert failed == []
    assert all(url.startswith("file:") for url in requested)


def home(output):
    return next(body for body in output.bodies("offline") if body.startswith(b"home")).decode()


def test_links_lead_through_redirects_to_the_saved_files(site, crawl, output):
    s = site(
        {
            "/": "home<a href='/old#x'><a href='/d/a b.html'>",
            "/old": moved("/d/a b.html"),
            "*": "leaf",
        }
    )
    crawl(s.url)
    assert home(output) == 'home<a href="d/a%20b.html#x"><a href="d/a%20b.html">'


def test_assets_share_their_disk_and_a_refresh_rewrites_only_what_it_must(site, crawl, output):
    def inodes():
        return {path.name: path.stat().st_ino for path in output.path.glob("offline/*")}

    s = site({
        "/": tagged("home" + links("a.html", "b.html") + "<img src=i.png>"),
        "/a.html": tagged(links("/")),
        "/i.png": tagged("one", "image/png"),
    })  # fmt: skip
    crawl(s.url)
    before = inodes()
    assert before["i.png"] == next(output.path.glob("pages/*/i.png")).stat().st_ino
    s.routes |= {"/b.html": "now here", "/i.png": tagged("two", "image/png")}
    crawl(s.url)
    assert {name for name, inode in inodes().items() if before.get(name) == inode} == {"a.html"}
    assert 'href="b.html"' in home(output)
    assert (b"two" in output.bodies("offline"), output.bodies("history")) == (True, [b"one"])


def test_a_bad_day_on_the_site_leaves_the_copy_whole(site, crawl, output):
    s = site(
        {"/": "home" + links("a.html", "b.html", "old"), "/old": moved("/a.html", 301), "*": "good"}
    )
    crawl(s.url)
    before = home(output)
    s.routes |= {"/a.html": answer(status=500), "/b.html": moved("/maintenance")}
    crawl(s.url, retries=0)
    assert home(output) == before


def test_a_page_kept_from_before_keeps_its_assets_until_it_is_saved_again(site, crawl, output):
    def release(number):
        head = f"<link rel=stylesheet href=/{number}.css>"
        return {
            "/": head + links("/a"),
            "/a": head,
            f"/{number}.css": answer(f"p{{background:url({number}.png)}}", kind="text/css"),
            f"/{number}.png": answer(f"image {number}", kind="image/png"),
        }

    def assets():
        return {path.name for path in output.path.glob("offline/[12].*")}

    s = site(release(1))
    crawl(s.url)
    s.routes = release(2) | {"/a": answer(status=500)}
    for _ in range(2):
        crawl(s.url, retries=0)
        assert assets() == {"1.css", "1.png", "2.css", "2.png"}
        assert s.url not in (output.path / "offline/a.html").read_text()
    s.routes = release(2)
    crawl(s.url)
    assert assets() == {"2.css", "2.png"}


def test_links_that_a_hook_changed_lead_to_the_saved_files(site, spider, output):
    crawler = spider(site({"/": "home<a href='a.html?from=home'>", "/a.html": "a"}).url)
    crawler.on_link(lambda link, _: link.replace(url=link.url.partition("?")[0]))
    crawler.run()
    assert re.fullmatch("home<a href=.a.html.>", home(output))


def test_a_refresh_mends_a_damaged_copy(site, crawl, output):
    s = site({"/": tagged("home" + links("/a")), "/a": "a"})
    crawl(s.url)
    before = home(output)
    next(output.path.glob("offline/index.html")).write_bytes(b"")
    crawl(s.url)
    assert home(output) == before


@pytest.mark.skipif(sys.platform != "linux" or os.cpu_count() < 2, reason="nothing is forked here")
def test_children_share_the_work_and_a_failed_ones_is_done_again():
    code = """import os
from spider_plugins.offline import forks
parent = os.getpid()
def work(job):
    assert job != 5 or os.getpid() == parent
    with open(str(job), "w") as file:
        file.write("parent" if os.getpid() == parent else "child")
assert sorted(sum(forks.run_all(work, range(8), lambda _: forks.BATCH // 2), [])) == [*range(8)]"""
    subprocess.run([sys.executable, "-c", code], check=True, env={"PYTHONPATH": str(ROOT)})
    writers = [Path(str(job)).read_text() for job in range(8)]
    assert writers == ["child"] * 4 + ["parent"] * 2 + ["child"] * 2


def names(output):
    found = (re.sub(r"~\w{10}", "~HASH", name) for name in output.files("offline"))
    return sorted(name.removeprefix("offline/") for name in found)


def test_the_copy_has_the_sites_own_names(site, crawl, output):
    cdn, png = site({"/f.css": answer("", kind="text/css")}), "image/png"
    routes = {
        "/Docs/About": "about",
        "/IMG_1.png?v=3": answer("big", kind=png),
        "/img_1.png": answer("small", kind=png),
        "/Logo.png?v=2": answer("logo", kind=png),
        "/Logo.png?v=3": answer("logo", kind=png),
        "/LICENSE": text("free"),
        "/api": text("list"),
        "/api/7": text("seven"),
        "/?p=5": "post",
        "/a:b/": "colon",
        "/.git/config": text("no"),
        "/old": moved("/Docs/About", 301),
    }
    head = f"home<link rel=canonical href=/><link rel=stylesheet href={cdn.url}f.css>"
    crawl(site(routes | {"/": head + links(*routes)}).url)
    assert names(output) == [
        f"{cdn.host}+{cdn.port}/f.css",
        "Docs/About.html",
        "IMG_1@v=3~HASH.png",
        "LICENSE",
        "Logo.png",
        "_git~HASH/config",
        "a_b~HASH/index.html",
        "api.txt",
        "api/7",
        "img_1.png",
        "index.html",
        "index@p=5~HASH.html",
        "old.html",
    ]
    index = output.files("offline")["offline/index.html"]
    assert index.startswith(b'<meta charset="UTF-8"/>home<link rel=canonical href=/>')
    assert b"url=Docs/About.html" in output.files("offline")["offline/old.html"]


def test_a_refresh_removes_what_is_gone_and_keeps_the_users_files(site, crawl, output):
    s = site({"/": "home" + links("/a/b/", "/c"), "/a/b/": "b", "/c": text("c")})
    crawl(s.url)
    old_layout = next(output.path.glob("pages/*/index.html")).relative_to(output.path / "pages")
    for name in ("CNAME", old_layout):
        (output.path / "offline" / name).parent.mkdir(exist_ok=True)
        (output.path / "offline" / name).write_text("mine")
    s.routes |= {"/": "home" + links("/c"), "/a/b/": answer(status=410), "/c": "now a page"}
    for _ in range(2):
        crawl(s.url)
        assert names(output) == ["CNAME", "c.html", "index.html"]
    assert not (output.path / "offline/a").exists()


def test_a_page_with_plain_links_to_saved_files_is_not_written_again(site, crawl, output):
    plain = "<A HREF=b.html>\r\n<a href='http://B.test'>"
    s = site(
        {"/a.html": plain, "/b.html": "<A HREF=c.html><A HREF=d.html>", "/d.html": "<a href=/>"}
    )
    crawl(s.url + "a.html")
    files = output.files("offline")
    assert files["offline/a.html"] == plain.encode()
    assert all(s.url.encode() in files[f"offline/{name}.html"] for name in "bd")


def test_a_renamed_pages_link_to_itself_is_rewritten(site, crawl, output):
    crawl(site({"/guide": links("guide#two")}).url + "guide")
    assert "guide.html#two" in (output.path / "offline/guide.html").read_text()


def test_a_redirects_fragment_takes_the_place_of_the_links(site, crawl, output):
    s = site({
        "/": "home<a href=old><a href=old#x><iframe src=older#x></iframe><a href=a.html#x>",
        "/older": moved("/old"),
        "/old": moved("/a.html#set up", 301),
        "/a.html": "leaf",
    })  # fmt: skip
    crawl(s.url)
    assert re.findall(r"a\.html#[\w%]+", home(output)) == ["a.html#set%20up"] * 3 + ["a.html#x"]
    assert "url=a.html#set%20up" in (output.path / "offline/old.html").read_text()
    s.routes["/old"] = moved("/a.html#other", 301)
    crawl(s.url)
    assert home(output).count("a.html#other") == 3


def test_chromium_follows_a_refresh_header_from_disk(site, crawl, output, browser):
    def old(visit):
        if visit.headers["If-None-Match"]:
            return answer(status=304, kind=None)
        return answer("<!doctype html>wait", Refresh="0; url=/d/new?a=1&b=2", ETag='"1"')

    s = site({"/": links("old.html"), "/old.html": old, "*": "<h1>arrived</h1>"})
    page = browser.new_page()
    for _ in ("first", "refresh"):
        crawl(s.url)
        page.goto((output.path / "offline/old.html").as_uri(), wait_until="commit")
        assert page.text_content("h1", timeout=5000) == "arrived"
        assert page.url.startswith("file:")
    page.close()


@pytest.mark.parametrize(
    ("of_page", "of_files", "is_told"),
    [("utf-8", "gbk", 1), ("gbk", "utf-8", 1), ("utf-8", "utf-8", 0), ("gbk", "gbk", 0)],
)
def test_chromium_reads_scripts_and_styles_in_the_charset_that_headers_gave(
    site, crawl, output, browser, of_page, of_files, is_told
):
    charset = f"; charset={of_files}" * is_told
    markup = "<link rel=stylesheet href=a.css><script src=a.js></script><p>plain"
    s = site({
        "/": answer(markup, kind=f"text/html; charset={of_page}"),
        "/a.css": answer("p::after{content:'茶'}".encode(of_files), kind="text/css" + charset),
        "/a.js": answer("word='叶子'".encode(of_files), kind="text/javascript" + charset),
    })  # fmt: skip
    crawl(s.url, render="never")
    page = browser.new_page()
    page.goto((output.path / "offline/index.html").as_uri())
    seen = page.evaluate("[word, getComputedStyle(document.querySelector('p'), ':after').content]")
    page.close()
    assert seen == ["叶子", '"茶"']


@pytest.mark.parametrize("name", ["index.html", "my blog/post.html"])
def test_chromium_finds_an_image_that_a_page_hands_to_its_stylesheet(
    public, crawl, output, browser, name
):
    files = {f"img/{each}.svg": "<svg xmlns='http://www.w3.org/2000/svg'/>" for each in "abc"}
    files["theme/css/s.css"] = "h1{background:var(--hero)}"
    files[
        name
    ] = """<link rel=stylesheet href=/theme/css/s.css><style>p{background:var(--own)}</style>
        <h1 style="--hero:url(/img/a.svg);border-image:url(/img/b.svg)">A</h1>
        <p style="--own:url(/img/c.svg)">B"""
    crawl(public(files))
    with browser.new_page() as tab:
        requested = set()
        tab.on("request", lambda request: requested.add(request.url))
        tab.goto((output.path / "offline" / name).as_uri())
        tab.screenshot()  # Only drawing asks for backgrounds.
        tab.wait_for_load_state("networkidle")
    assert requested == {(output.path / "offline" / each).as_uri() for each in files}


def svg(width):
    shape = f"<svg xmlns='http://www.w3.org/2000/svg'><rect width='{width}' height='9'/></svg>"
    return answer(shape, kind="image/svg+xml")


@pytest.fixture
def picture(browser):
    def take(url):
        with browser.new_page() as tab:
            tab.goto(url, wait_until="networkidle")
            return tab.screenshot()

    return take


@pytest.mark.parametrize(
    "use",
    [
        "background:var(--icon)",
        "background:red;mask:var(--icon)",
        "background:red;mask:url(/i.svg)",
    ],
)
def test_a_stylesheets_variables_and_masks_look_offline_as_on_the_site(
    site, crawl, output, picture, use
):
    sheets = {"/set.css": ":root{--icon:url(/i.svg)}", "/a/b/use.css": f"h1{{{use}}}"}
    page = "".join(f"<link rel=stylesheet href={each}>" for each in sheets) + "<h1>Title</h1>"
    s = site({"/": page} | {path: answer(css, kind="text/css") for path, css in sheets.items()})
    pictures = set()
    for width in (20, 40):  # In the refresh, only the image has changed.
        s.routes["/i.svg"] = svg(width)
        crawl(s.url)
        pictures |= {picture(s.url), picture((output.path / "offline/index.html").as_uri())}
    assert len(pictures) == 2


@pytest.mark.parametrize(
    "page",
    [
        "<style>h1{background:red;mask:url(i.svg)}</style><h1>Title</h1>",
        "<h1 style='mask-image:url(i.svg);background:red'>Title</h1>",
    ],
)
def test_a_mask_in_a_pages_own_style_looks_offline_as_on_the_site(
    site, crawl, output, picture, page
):
    s = site({"/": page, "/i.svg": svg(20)})
    crawl(s.url)
    assert picture(s.url) == picture((output.path / "offline/index.html").as_uri())


def test_downloads_have_the_names_that_their_server_gives(site, crawl, output):
    def download(number, rule, kind="application/octet-stream"):
        return answer(f"file {number}", kind=kind, Content_Disposition=f"attachment; {rule}")

    files = [
        download(0, "filename=Minutes 2024.docx"),
        download(1, "filename=cafe.pdf; filename*=UTF-8''caf%C3%A9.pdf", "application/pdf"),
        download(2, 'filename="Minutes%202024.docx"'),
        download(3, 'filename="../../up.txt"'),
        download(4, "filename=page.html"),
        download(5, "filename=f.txt", "text/css"),
    ]
    routes = {f"/get.ashx?id={n}": each for n, each in enumerate(files)}
    crawl(site(routes | {"/": links(*routes)}).url)
    names = {body: Path(name).name for name, body in output.files("offline").items()}
    found = [re.sub(r"~\w+|@id=\d", "", names[f"file {n}".encode()]) for n in range(6)]
    assert found[:3] == ["Minutes 2024.docx", "café.pdf", "Minutes 2024.docx"]
    assert found[3:] == ["get.ashx", "get.ashx", "get.ashx.css"]
    assert 'href="Minutes%202024.docx"' in (output.path / "offline/index.html").read_text()
