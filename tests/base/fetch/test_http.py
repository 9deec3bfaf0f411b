"""Each workaround for requests and urllib3, against a server that needs it."""

import gzip
import os
import random
import select
import socket
import ssl
import subprocess
import zlib
from contextlib import ExitStack
from pathlib import Path

import brotli
import pytest
import trustme
from urllib3 import HTTPHeaderDict

import servers
from config_load import load_config
from loopback import answer, links, moved, raw, sequence, stall
from mini_spider import PageError
from spider_base.fetch import adapter
from spider_base.fetch.client import Client
from spider_base.fetch.cookies import Cookies
from spider_base.values import Task, zstd

OK = b"HTTP/1.1 200 OK\r\n"
BODY = random.Random(1).randbytes(3000).hex().encode()
CODINGS = [
    ("gzip", gzip.compress(BODY)),
    ("gzip", gzip.compress(BODY[:99]) + gzip.compress(BODY[99:])),
    ("deflate", zlib.compress(BODY)),
    ("deflate", zlib.compress(BODY, wbits=-15)),
    ("br", brotli.compress(BODY)),
    ("zstd", zstd.compress(BODY)),
    ("gzip, br", brotli.compress(gzip.compress(BODY))),
]


def client_for(*seeds, timeout=5, sections=None):
    settings = {"crawl_timeout": timeout, "crawl_interval": 0}
    return Client(load_config(None, seeds, settings, sections))


def get(url, client=None, timeout=5):
    client = client or client_for(url, timeout=timeout)
    with client.send(client.request(Task(url))) as response:
        return b"".join(response.chunks)


@pytest.mark.parametrize("target", ["/?q=50%&r=a%20b", "/[a]|^?b[]={c}", "/a?", "//a//%2f%7E"])
def test_the_url_goes_out_as_it_is(site, target):
    assert get(site({target: "exact"}).origin + target) == b"exact"


@pytest.mark.parametrize(("coding", "packed"), CODINGS, ids=range(len(CODINGS)))
def test_content_codings_are_removed_and_a_cut_one_is_noticed(site, coding, packed):
    routes = {"/": packed, "/cut": packed[:-20]}
    s = site({target: answer(body, Content_Encoding=coding) for target, body in routes.items()})
    assert get(s.url) == BODY
    with pytest.raises(PageError, match=r"cut off|damaged"):
        get(s.url + "cut")


@pytest.mark.parametrize(
    "route",
    [
        raw(
            b"HTTP/1.1 103 Early\r\nLink: </a>\r\n\r\nHTTP/1.1 100 Go\r\n\r\n",
            OK + b"\r\nbody",
            gap=0.05,
        ),
        raw(OK + b"no colon\r\nbad name: 1\r\nContent-Length : 4\r\n\r\nbody and more"),
        raw(b"\r\nHTTP/1.0 200\nA: b\n folded\n\nbody"),
        raw(OK[:3], OK[3:] + b"A: b\r", b"\n\r", b"\nbody", gap=0.02),
        raw(
            OK + b"Transfer-Encoding: Chunked\r\nContent-Length: 1\r\n\r\n4;x\r\nbody\r\n0\r\n\r\n"
        ),
        answer(gzip.compress(b"body") + b"\n", Content_Encoding="gzip"),
        answer("body", Content_Encoding="utf-8"),
    ],
)
def test_sloppy_answers_are_read_as_browsers_read_them(site, route):
    assert get(site({"/": route}).url) == b"body"


@pytest.mark.parametrize(
    ("route", "reason"),
    [
        (stall, "timed out"),
        (raw(), "closed without an answer"),
        (raw(b"SSH-2.0\r\n"), "not HTTP"),
        (raw(OK + b"Content-Ty"), "cut off"),
        (raw(OK + b"Content-Length: 9\r\n\r\nhalf"), "cut off"),
        (raw(OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab"), "two lengths"),
        (raw(OK + b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"), "cut off"),
        (raw(OK + b"A: ", forever=b"b", gap=0.02), "too slow"),
        (raw(OK + b"\r\n", forever=b"b", gap=0.02), "too slow"),
        (raw(forever=b"HTTP/1.1 102 Wait\r\n\r\n" * 99), "larger than 256 KB"),
        (
            raw(OK + b"Content-Encoding: gzip\r\n\r\n\x1f\x8b\x08\x08", forever=b"name" * 9999),
            "without any content",
        ),
    ],
)
def test_a_fault_ends_with_its_reason(site, route, reason):
    with pytest.raises(PageError, match=reason):
        get(site({"/": route}).url, timeout=0.3)


def test_a_refused_connection_and_an_unknown_name_say_so(site, monkeypatch):
    s = site({})
    s.stop()
    with pytest.raises(PageError, match="cannot connect: connection refused"):
        get(s.url)

    def no_such_name(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    with pytest.raises(PageError, match="host name not found"):
        get("http://a..test/")


def test_oversized_and_endless_bodies_are_skipped(site, crawl, output):
    bomb = zstd.compress(b" " * 2**27)
    s = site({
        "/": links("/big", "/bomb", "/radio", "/moved"),
        "/big": raw(OK + b"Content-Length: 99999999999\r\n\r\n", forever=b"x" * 9999),
        "/bomb": answer(bomb, Content_Encoding="zstd"),
        "/radio": raw(OK + b"Content-Type: text/event-stream\r\n\r\n", forever=b"x", gap=0.01),
        "/moved": raw(b"HTTP/1.1 302 X\r\nLocation: /\r\n\r\n", forever=b"x" * 9999),
    })  # fmt: skip
    assert crawl(s.url).outcomes == {"ok": 1, "redirect": 1, "skipped": 3}
    assert len(output.bodies()) == 1


def test_connections_are_kept_and_a_stale_one_is_replaced(site):
    s = site({"/": "a", "/gone": answer(status=404), "/flaky": sequence(raw(), "b")})
    client = client_for(s.url)
    bodies = [get(s.url + name, client) for name in ("", "gone", "", "flaky")]
    assert bodies == [b"a", b"", b"a", b"b"]
    assert len({visit.port for visit in s.visits}) == 2


def test_idle_connections_are_limited_over_all_hosts(site, monkeypatch):
    monkeypatch.setattr(adapter, "MAX_IDLE_CONNECTIONS", 12)
    sites = [site({"/": "x"}) for _ in range(13)]
    client = client_for(sites[0].url)
    for s in [*sites, *reversed(sites)]:
        get(s.url, client)
    assert [len({visit.port for visit in s.visits}) for s in sites] == [2] + [1] * 12


def test_a_header_cannot_smuggle_another(site):
    s = site({})
    client = client_for(s.url)
    request = client.request(Task(s.url))
    request.headers["A"] = "b\r\nC: d"
    with pytest.raises(PageError, match="line break"):
        client.send(request)


@pytest.fixture
def tls(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "a.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    return context


def test_certificates_and_their_names_are_verified(site, tls, monkeypatch):
    right, wrong = site({"/": answer("secure", wait=0.05)}, tls), site({"/": "x"}, tls)
    client = client_for(right.url)
    assert [get(right.url, client) for _ in range(2)] == [b"secure"] * 2
    with pytest.raises(PageError, match=r"bad certificate: .*mismatch"):
        get(wrong.url)
    trustme.CA().cert_pem.write_to_path("other.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(Path("other.pem").absolute()))
    with pytest.raises(PageError, match="bad certificate"):
        get(right.url)


@pytest.mark.parametrize(
    ("body", "notifies", "is_whole"), [(b"half", 0, 0), (b"all", 1, 1), (b"</HTML>\n", 0, 1)]
)
def test_a_body_that_ends_with_its_tls_connection_must_show_its_end(
    site, tls, body, notifies, is_whole
):
    def route(visit):
        visit.send(OK + b"\r\n" + body)
        visit.hang_up()
        if notifies:
            visit.socket.unwrap()

    url = site({"/": route}, tls).url
    if is_whole:
        assert get(url) == body
    else:
        with pytest.raises(PageError, match="cut off"):
            get(url)


def test_only_a_named_host_may_have_a_bad_certificate(site, tls, crawl, output, monkeypatch):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    named, other = site({"/": "named"}, tls), site({"/": "other"}, tls)
    crawl(named.url, other.url, insecure_hosts=f"HTTPS://{named.host}:1/")
    assert output.bodies() == [b"named"]
    assert "SSL_CERT_FILE, or the host in insecure_hosts" in output.records[other.url]["reason"]
    monkeypatch.setenv("SSL_CERT_FILE", str(Path("ca.pem").absolute()))
    assert get(named.url) == b"named"


def test_a_folder_of_authorities_is_trusted(site, tls, monkeypatch):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    Path("certs").mkdir()
    Path("certs/ca.pem").write_bytes(Path("ca.pem").read_bytes())
    subprocess.run([servers.program("openssl"), "rehash", "certs"], check=True)
    monkeypatch.setenv("SSL_CERT_DIR", os.pathsep.join(["/nowhere", str(Path("certs").absolute())]))
    assert get(site({"/": "x"}, tls).url) == b"x"


def test_an_address_that_never_answers_costs_a_moment(site, monkeypatch):
    s = site({"/": "x"}, host="127.0.0.2")
    with socket.create_server(("127.0.0.1", s.port), backlog=0) as full, ExitStack() as stack:
        for _ in range(3):  # Once its backlog is full, it drops whatever else comes.
            filler = stack.enter_context(socket.socket())
            filler.setblocking(False)
            filler.connect_ex(full.getsockname())
        found = [(socket.AF_INET, 1, 6, "", (f"127.0.0.{n}", s.port)) for n in (1, 1, 3, 2)]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
        assert get(f"http://a.test:{s.port}/", timeout=1000) == b"x"


def test_a_proxy_may_itself_speak_tls(site, tls, monkeypatch):
    monkeypatch.setenv("http_proxy", site({"http://a.test/": "forwarded"}, tls).origin)
    assert get("http://a.test/") == b"forwarded"


def test_proxies_come_from_the_environment(site, tls, monkeypatch):
    secure, direct = site({"/": "tunnelled"}, tls), site({"/": "direct"})

    def tunnel(visit):
        visit.send(OK + b"\r\n")
        with socket.create_connection((secure.host, secure.port)) as far:
            other = {far: visit.socket, visit.socket: far}
            while data := (end := select.select(list(other), [], [])[0][0]).recv(9999):
                other[end].sendall(data)

    proxy = site({"http://a.test/?[]": "forwarded", "a.test:443": tunnel})
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://me:pw@{proxy.host}:{proxy.port}")
    monkeypatch.setenv("no_proxy", direct.host)
    urls = "http://a.test/?[]", "https://a.test/", direct.url
    assert list(map(get, urls)) == [b"forwarded", b"tunnelled", b"direct"]
    assert [v.headers["Proxy-Authorization"] for v in proxy.visits] == ["Basic bWU6cHc="] * 2
    assert "Proxy-Authorization" not in secure.visits[0].headers


@pytest.mark.parametrize(
    ("attributes", "url", "sent"),
    [
        ("", "http://shop.co.uk/", True),
        ("", "http://sub.shop.co.uk/", False),
        ("; Domain=shop.co.uk", "http://sub.shop.co.uk/", True),
        ("; Domain=.co.uk", "http://other.co.uk/", False),
        ("; Secure", "http://shop.co.uk/", False),
        ("; Max-Age=0", "http://shop.co.uk/", False),
        ("; Expires=Thu, 01-Jan-1970 00:00:01 GMT", "http://shop.co.uk/", False),
        ("; Expires=Mon, 01 Jan 0001 00:00:00 GMT", "http://shop.co.uk/", False),
        ("; expires=Fri, 01 Jan 2100 00:00:00 GMT", "http://shop.co.uk/", True),
        ('; Version=1;Domain=;Max-Age=9.0;Path="/"', "http://shop.co.uk/", True),
        ("; Path=/a", "http://shop.co.uk/a/b", True),
        ("; Path=/a", "http://shop.co.uk/ab", False),
    ],
)
def test_cookies_go_where_a_browser_would_send_them(site, monkeypatch, attributes, url, sent):
    proxy = site({"*": answer(Set_Cookie="a=\xe4\xb8" + attributes)})
    monkeypatch.setenv("http_proxy", proxy.url)
    client = client_for("http://shop.co.uk/")
    get("http://shop.co.uk/", client)
    get(url, client)
    assert proxy.visits[1].headers["Cookie"] == ("a=\xe4\xb8" if sent else None)


@pytest.mark.parametrize("size", [1, 100])
def test_the_jar_keeps_to_a_browsers_limits_and_keeps_the_session(size):
    jar, url = Cookies(), Task("http://a.test/")
    for line in ["session=1", "huge=" + "x" * 5000, *(f"c{n}={'x' * size}" for n in range(900))]:
        jar.keep(url, HTTPHeaderDict({"Set-Cookie": line}))
    names = [pair.partition("=")[0] for pair in jar.header(url).split("; ")]
    assert (names[:2], names[-1]) == (["session", "c0"], "c899")
    assert len(names) <= 180 and len(jar.header(url)) < 8000


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://a.test/x", {"Seed", "Host-Only", "Authorization"}),
        ("https://www.a.test/", {"Seed", "Authorization"}),
        ("http://a.test/", set()),
        ("https://a.test:8443/", {"Host-Only"}),
        ("https://sub.a.test/", set()),
        ("https://a.test.b.test/", set()),
    ],
)
def test_secrets_go_to_the_seeds_host_and_its_twins_only(url, expected):
    sections = {"headers": {"Seed": "1"}, "headers:A.test": {"Host-Only": "1"}}
    client = client_for("https://me:pw@a.test/", sections=sections)
    headers = client.request(Task(url)).headers
    assert {name for name in ("Seed", "Host-Only", "Authorization") if name in headers} == expected


def test_no_secret_follows_a_moved_seed_or_is_written_down(site, crawl, output):
    new = site({"/": "new owner"})
    old = site({"/": moved(new.url, X_Echo="s3cret-key", Set_Cookie="id=s3cret-cookie")})
    seed = old.url.replace("//", "//me:s3cret-word@")
    stores = ["files", "warc", "sqlite:///output/p.db"]
    crawl(seed, stores=stores, sections={"headers": {"X-Key": "s3cret-key"}})
    assert old.visits[-1].headers["X-Key"] == "s3cret-key"
    assert not any(name in v.headers for v in new.visits for name in ("X-Key", "Authorization"))
    for name, data in output.files("").items():
        assert b"s3cret" not in (gzip.decompress(data) if name.endswith(".gz") else data), name


@pytest.mark.parametrize("times", [1, 2])
def test_an_archive_that_is_sent_as_gzip_stays_an_archive(site, crawl, output, times):
    archive = gzip.compress(b"a tar file" * 999)
    body = archive if times == 1 else gzip.compress(archive)
    s = site({"/a.tar.gz": answer(body, kind="application/gzip", Content_Encoding="gzip")})
    crawl(s.url + "a.tar.gz")
    assert output.bodies() == [archive]


def test_a_page_that_is_named_like_an_archive_is_unpacked(site, crawl, output):
    s = site({"/a.tar.gz": answer(gzip.compress(b"<h1>Mirrors</h1>"), Content_Encoding="gzip")})
    crawl(s.url + "a.tar.gz")
    assert output.bodies() == [b"<h1>Mirrors</h1>"]
