"""A folder as a static host serves it, and a folder or a server that stands for a site."""

import ssl
from pathlib import Path

import pytest
import trustme

from config_load import load_config
from loopback import answer, links, moved
from mini_spider import ConfigError, CrawlError

SITE = "https://docs.test/book/"


def canonical(url):
    return f'<link rel=canonical href="{url}">'


def sitemap(*urls):
    return "<urlset>" + "".join(f"<url><loc>{url}</loc></url>" for url in urls) + "</urlset>"


def test_names_answer_as_on_a_static_host(public, crawl, output):
    hrefs = "a", "a/", "b", "c/", "c", "A.html", "b/?q=1", "a.html/"
    files = {"a.html": "file", "a/index.html": "folder", "b/index.htm": "", "c/x.png": ""}
    crawl(public(files | {"index.html": links(*hrefs)}))
    records = [output.records["http://public.localhost/" + href] for href in hrefs]
    assert [each["status"] for each in records] == [200, 200, 301, 404, 404, 404, 200, 404]
    assert [each["size"] for each in records[:2]] == [len("file"), len("folder")]


def test_without_an_index_every_page_is_a_seed(public, crawl, output):
    hidden = {".git/x.html": "", "node_modules/y.html": "", ".env": "", "notes.txt": ""}
    summary = crawl(public(hidden | {"a b#.html": "a", "d/index.html": "d", "茶.HTM": "t"}))
    assert (summary.broken_links.total, output.bodies()) == (0, [b"a", b"d", b"t"])


@pytest.mark.parametrize("job", ["snapshot", "check"])
def test_a_folder_without_pages_fails(public, crawl, job):
    with pytest.raises(CrawlError, match="has no HTML file"):
        crawl(public({"README.md": ""}), job=job)


def test_a_folder_needs_no_dot_unless_it_looks_like_a_host():
    for name in ("sites/my docs", "a.test"):
        Path(name).mkdir(parents=True)
    seeds = load_config(seeds=["sites/my docs", "a.test"]).seeds
    assert list(seeds.urls) == ["http://my-docs.localhost/", "https://a.test/"]
    with pytest.raises(ConfigError, match="there is no such folder"):
        load_config(seeds=["sites/other"])


@pytest.mark.parametrize(
    ("files", "address"),
    [
        ({"index.html": canonical(SITE), "a.html": canonical(SITE + "a")}, SITE),
        ({"index.html": "", "a/index.html": "", "sitemap.xml": sitemap(SITE, SITE + "a")}, SITE),
        ({"index.html": canonical(SITE), "a.html": canonical(SITE)}, None),
        ({"index.html": "", "a.html": canonical("https://other.test/their/post/")}, None),
        ({"index.html": "", "sitemap.xml": sitemap(SITE + "x/", SITE + "y/")}, None),
        ({"index.html": canonical(SITE) + "<script src=/a.js></script>", "a.js": ""}, None),
    ],
)
def test_a_check_finds_the_address_only_where_it_is_clear(public, files, address):
    folder = public(files)
    assert load_config(seeds=[folder], settings={"job": "check"}).seeds.site_url == address
    assert load_config(seeds=[folder]).seeds.site_url is None


def test_links_to_the_site_are_local_and_those_that_leave_its_base_are_not(
    public, site, crawl, output, monkeypatch
):
    monkeypatch.setenv("https_proxy", (proxy := site({})).url)
    twin, stray = "http://www.docs.test/book/a#no", "https://docs.test/a"
    folder = public({"index.html": links(SITE[:-1], twin, "/a", "/", "/shop"), "a.html": ""})
    crawl(folder, job="check", site_url="docs.test/book", external="none")
    assert ([url for url, _ in output.broken], proxy.visits) == ([twin, stray], [])
    # The live host does not answer, which is no trouble of the folder's.
    assert crawl(folder, job="check", site_url=SITE, retries=0).status == 1
    assert len(output.broken) == 4


def test_a_server_is_asked_under_the_public_name(site, crawl, output):
    node = site({"/v2/a": "a", "/v2/b": "b", "/v2/c/": "c"})
    node.routes["/v2/"] = links(SITE + "a", node.url + "v2/b", "c", "/elsewhere")
    node.routes["/v2/c"] = moved(f"http://docs.test:{node.port}/v2/c/", 301)
    crawl(node.url.replace("//", "//me:secret@") + "v2", site_url=SITE, external="none")
    assert output.lines("crawled_links.log") == [SITE + end for end in ("", "a", "b", "c/")]
    names = "Host", "X-Forwarded-Proto", "Authorization"
    sent = {tuple(visit.headers[name] for name in names) for visit in node.visits}
    assert sent == {("docs.test", "https", "Basic bWU6c2VjcmV0")}


@pytest.mark.parametrize(("name", "works"), [("docs.test", 1), ("127.0.0.1", 1), ("b.test", 0)])
def test_its_certificate_may_have_either_name(site, crawl, output, monkeypatch, name, works):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    authority.cert_pem.write_to_path(path := Path("ca.pem").absolute())
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    url = site({"/": "home"}, context).url
    if works:
        assert crawl(url, site_url="docs.test").saved == 1
    else:
        with pytest.raises(CrawlError, match="bad certificate"):
            crawl(url, site_url="docs.test")


def test_it_stands_for_one_seed_only():
    with pytest.raises(ConfigError, match="site_url: it needs one seed"):
        load_config(seeds=["a.test", "b.test"], settings={"site_url": SITE})


@pytest.mark.parametrize("section", ["headers", "headers:{0.host}:{0.port}"])
def test_a_servers_secrets_go_to_it_and_not_to_the_public_host(site, crawl, tmp_path, section):
    public = site({"/pricing": "page"})
    node = site({"/": answer(links("/docs/a", "/pricing"), Set_Cookie="b=2; Path=/"), "/a": "a"})
    (file := tmp_path / "cookies.txt").write_text(f"{node.host}\tFALSE\t/\tFALSE\t-1\ta\t1\n")
    base = public.url + "docs/"
    sections = {section.format(node): {"Authorization": "Bearer s3cret"}}
    crawl(node.url, job="check", site_url=base, sections=sections, cookies_file=file)
    sent = [
        (visit.headers["Authorization"], visit.headers["Cookie"])
        for visit in (*node.visits_to("/a"), *public.visits_to("/pricing"))
    ]
    assert sent == [("Bearer s3cret", "a=1; b=2"), (None, None)]
