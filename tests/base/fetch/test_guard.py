"""No test here connects anywhere but to loopback: names come from a mock resolver."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopback import moved
from mini_spider import PageError
from spider_base.fetch.guard import Guard, kind_of

PUBLIC = "93.184.216.34"


@pytest.fixture
def dns(monkeypatch):
    names = {}

    def getaddrinfo(host, port, **_):
        return [
            (socket.AF_INET, socket.SOCK_STREAM, 6, "", (ip, port)) for ip in names[host].split()
        ]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return names


def allowed(guard, host):
    try:
        return [address[4][0] for address in guard.addresses(host, 80, lambda _: True)]
    except PageError:
        return []


@pytest.mark.parametrize(
    ("kind", "hosts"),
    [
        ("loopback", "127.8.0.1 0.0.0.0 [::1] [::ffff:7f00:1] a.localhost localhost."),
        ("private", "10.0.0.1 192.168.1.1 100.64.0.1 [fd00::1] [64:ff9b::a00:1] 224.0.0.1"),
        ("link-local", "169.254.1.1 [fe80::1]"),
        (None, f"{PUBLIC} [2606:4700::1] a.test notlocalhost"),
    ],
)
def test_kinds_of_address(kind, hosts):
    assert {kind_of(host) for host in hosts.split()} == {kind}


def test_a_public_seed_reaches_public_addresses_only(dns):
    dns |= {"seed": PUBLIC, "inner": "10.0.0.1", "mixed": f"127.0.0.1 {PUBLIC}"}
    guard = Guard(["seed"])
    assert [allowed(guard, name) for name in dns] == [[PUBLIC], [], [PUBLIC]]
    dns["seed"] = "127.0.0.1"
    assert allowed(guard, "seed") == []


def test_a_private_seed_lifts_the_guard_for_its_own_kind(dns):
    dns |= {"wiki": "192.168.0.2", "local": "127.0.0.1", "seed": "10.0.0.1"}
    guard = Guard(["seed"])
    assert [allowed(guard, name) for name in dns] == [["192.168.0.2"], [], ["10.0.0.1"]]


def test_a_slow_lookup_holds_up_no_other_connection(dns, monkeypatch):
    dns |= {"inner": "10.0.0.1", "seed": PUBLIC, "other": PUBLIC}
    guard, quick, seen = Guard(["seed"]), socket.getaddrinfo, []

    def slow(host, port, **options):
        if host == "seed":  # In the midst of this lookup, another thread connects.
            with ThreadPoolExecutor() as pool:
                seen.append(pool.submit(allowed, guard, "other").result(5))
        return quick(host, port, **options)

    monkeypatch.setattr(socket, "getaddrinfo", slow)
    assert (allowed(guard, "inner"), seen) == ([], [[PUBLIC]])


def test_neither_link_nor_redirect_nor_name_leads_a_public_crawl_inside(
    site, crawl, dns, monkeypatch
):
    inner = site({"*": "inner"})
    home = f"<img src={inner.url}><img src=/go><img src=http://evil.test:{inner.port}/>"
    proxy = site({"http://a.test/": home, "http://a.test/go": moved(inner.url + "b")})
    dns |= {proxy.host: proxy.host, "evil.test": inner.host}
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "evil.test")
    assert crawl("http://a.test/").reasons == {
        ("skipped", "a loopback address, and no seed is on one"): 3
    }
    assert (inner.visits, proxy.asked) == ([], ["http://a.test/", "http://a.test/go"])


def test_a_folder_seed_serves_nothing_outside_it(tmp_path, crawl, output):
    (tmp_path / "secret.txt").write_text("secret")
    folder = tmp_path / "My Site"
    (folder / "sub").mkdir(parents=True)
    (folder / "about.html").write_text("about")
    (folder / "leak.txt").symlink_to("../secret.txt")
    (folder / "sub/index.html").symlink_to("../../secret.txt")
    hrefs = (
        "about",
        "leak.txt",
        "sub/",
        "..%2Fsecret.txt",
        "%00",
        (tmp_path / "secret.txt").as_uri(),
    )
    (folder / "index.html").write_text("".join(f"<a href='{href}'>" for href in hrefs))
    crawl(folder)
    assert output.lines("crawled_links.log") == [
        "http://my-site.localhost/",
        "http://my-site.localhost/about",
    ]
