import json
import os
import re
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from urllib3 import HTTPHeaderDict

import servers
from loopback import answer, links, moved, sequence, tagged, text, wait_for
from mini_spider import CrawlError, Page, Reason, Request
from spider_base.markup.formats import Format
from spider_base.values import Task
from spider_plugins.jobs.check.anchors import MAX_DRAWN_IN_VAIN
from spider_plugins.render.probes import MAX_IN_VAIN
from spider_plugins.render.shells import Need, has_scripts, need_of

SHELL = "<!doctype html><title>App</title><div id=root></div>"
SHELL += "<script type=module src=/app.js></script>"
APP = """const name = location.hash.slice(2) || location.pathname.slice(1) || "home";
const reply = await fetch(`/api/${name}`);
root.innerHTML = reply.ok ? await reply.json() : "<h1>No such thing</h1>";"""
TITLES = {"extract": {"title": "h1"}}


def js(code):
    return answer(code, kind="text/javascript")


@pytest.fixture
def app(site):
    servers.program("chromium")

    def start(pages, code=APP, **routes):
        data = {f"/api/{name}": text(json.dumps(markup)) for name, markup in pages.items()}

        def rest(visit):
            return answer(status=404) if visit.target.startswith("/api/") else tagged(SHELL)

        return site({"/app.js": js(code), "*": rest} | data | routes)

    return start


def titles(output):
    return sorted(
        each for line in output.lines("items.jsonl") for each in json.loads(line)["title"]
    )


MENU = "<nav>" + links("/a", "/b") + "</nav>"
ARTICLE = "<p>" + "Some words to read. " * 30


@pytest.mark.parametrize(
    ("markup", "need"),
    [
        ("<div id=app></div><noscript>Please enable JavaScript</noscript>", Need.SURE),
        ("<div id=app><img src=spinner.gif>Loading…</div>", Need.SURE),
        (f"<div>{links('/a')}</div><main></main><footer>{ARTICLE}</footer>", Need.SURE),
        (f"{MENU}<app-root></app-root>", Need.SURE),
        ("<h1>Products</h1><ul id=list></ul>", Need.LIKELY),
        ("<h1>Shop</h1><div class='row product-list'></div>", Need.LIKELY),
        ("<h1>Shop</h1><div id=list><p>Loading products...</p></div>", Need.LIKELY),
        ("<h1>Shop</h1><table><thead><th>Name</thead><tbody></tbody></table>", Need.LIKELY),
        ('<h1>Shop</h1><li v-for="p in items">{{ p.name }}', Need.LIKELY),
        ("<div id=root><img src=splash.png></div>", Need.LIKELY),
        ("<h1>Thank you</h1><div class=clearfix></div>", Need.NONE),
        ("<h1>Thank you</h1><div id=main-nav></div><doc-toolbar></doc-toolbar>", Need.NONE),
        ("<h1>Search</h1><div id=search-results class=beside-nav></div>", Need.LIKELY),
        ("<h1>Thank you</h1><div id=fb-root></div>", Need.NONE),
        (f"{MENU}<main><img src=photo.jpg></main>", Need.NONE),
        (f"{ARTICLE}<div id=comments></div>", Need.NONE),
        (f"<main><p>{'茶是一种饮料' * 20}<div id=more></div></main>", Need.NONE),
    ],
)
def test_shells_are_told_from_ordinary_pages(markup, need):
    body = f"<meta charset=utf-8><title>A site</title>{markup}<script src=a.js></script>".encode()
    task = Task("http://a.test/")
    page = Page(Request(task, {}), task.url, 200, HTTPHeaderDict(), "text/html", Format.HTML, body)
    assert (has_scripts(page), need_of(page)) == (True, need)


def test_an_app_is_drawn_and_each_url_is_asked_for_once(app, crawl, output):
    pages = {f"p{n}": f"<h1>Page {n}</h1><img src=/i.png>" for n in range(6)}
    s = app(pages | {"home": "<h1>Home</h1>" + links(*pages, "#/p0")}, **{"/i.png": text("image")})
    crawl(s.url, sections=TITLES)
    assert titles(output) == ["Home", "Page 0", *(f"Page {n}" for n in range(6))]
    assert sorted(s.asked) == sorted({*s.asked}) and "/i.png" in s.asked
    assert output.bodies().count(SHELL.encode()) == 8
    home = (output.path / "offline/index.html").read_text()
    assert "<script" not in home and re.search(r'href="p1.html".*href="index%40\S+html"', home)


def test_a_refresh_draws_again_after_a_304_and_reports_the_words(app, crawl, output):
    s = app({"home": "<p>It costs 12 euros"})
    crawl(s.url)
    assert crawl(s.url).changes == {"unchanged": 3}
    s.routes["/api/home"] = text('"<p>It costs 15 euros"')
    crawl(s.url, keep_history=False)
    assert output.records[s.url]["change"] == "changed"
    assert "<del>12</del> <ins>15</ins>" in (output.path / "changes.html").read_text()
    assert "15" in (output.path / "offline/index.html").read_text()
    assert len(output.files("drawn")) == 1


def test_timers_lazy_lists_shadow_roots_frames_and_styles(app, crawl, output):
    code = """
    setInterval(() => 0, 50);
    await new Promise(done => setTimeout(done, 8000));
    root.innerHTML = "<x-box></x-box><iframe></iframe><ol></ol><p id=end>end</p><style></style>";
    root.querySelector("style").sheet.insertRule("h1 { color: teal; height: 700px }");
    root.firstChild.attachShadow({mode: "open"}).innerHTML = "<h1>Shadow</h1><a href=/s.txt>s</a>";
    frames[0].document.body.innerHTML = "<a href=/f.txt>f</a>";
    let count = 0;
    new IntersectionObserver(async ([seen]) => {
      if (!seen.isIntersecting || count == 4) return;
      const title = await (await fetch(`/row?${++count}`)).text();
      root.querySelector("ol").innerHTML += `<h1>${title} ${count}</h1><h1></h1>`;
    }).observe(end);"""
    rows = {f"/row?{n}": text("Row") for n in range(1, 5)}
    s = app({}, code, **rows, **{"/s.txt": text("s"), "/f.txt": text("f")})
    assert crawl(s.url, sections=TITLES).outcomes == {"ok": 8}
    assert [*filter(None, titles(output))] == ["Row 1", "Row 2", "Row 3", "Row 4", "Shadow"]
    assert "color: teal" in (output.path / "offline/index.html").read_text()


def test_a_list_without_an_end_is_cut_off_and_said_to_be(app, crawl, output):
    code = "onscroll = () => root.innerHTML += '<p style=height:2000px>more'; onscroll()"
    s = app({}, code)
    crawl(s.url, crawl_timeout=2)
    assert output.records[s.url]["reason"] == "not fully drawn: it kept loading more"


def test_a_scripts_redirect_is_followed(app, crawl, output):
    s = app({}, "location.replace('/new')", **{"/new": "<h1>New</h1>"})
    crawl(s.url)
    assert [each["outcome"] for each in output.records.values()] == ["redirect", "ok", "ok"]


def test_the_browser_shares_the_crawls_cookies_and_sends_a_scripts_headers(app, crawl, output):
    code = """document.cookie = "own=1";
    await fetch("/api/home", {method: "POST", body: "{}", headers: {"X-Token": document.cookie}});
    root.innerHTML = "<h1>In</h1>";"""
    s = app({"home": ""}, code)
    s.routes["/in"] = moved("/next", Set_Cookie="secret=1; HttpOnly")
    s.routes["/next"] = moved("/", Set_Cookie="csrf=2")
    crawl(s.url + "in")
    [post] = s.visits_to("/api/home")
    assert (post.data, post.headers["X-Token"]) == (b"{}", "csrf=2; own=1")
    assert post.headers["Cookie"] == "own=1; secret=1; csrf=2"


def test_data_that_fails_for_a_while_is_waited_for(app, crawl, output):
    s = app({"home": "<h1>Home</h1>"})
    troubles = answer(status=500), answer(status=429, Retry_After=1)
    s.routes["/api/home"] = sequence(*troubles, s.routes["/api/home"])
    assert crawl(s.url, sections=TITLES).outcomes == {"ok": 3}
    visits = s.visits_to("/api/home")
    assert titles(output) == ["Home"] and visits[2].time - visits[1].time > 0.9


def test_a_check_finds_dead_links_anchors_and_routes(app, crawl, output):
    home = "<h1 id=a>Home</h1>" + links("/#a", "/#b", "/lost.pdf", "/nothing", "#/none")
    s = app({"home": home}, **{"/lost.pdf": answer(status=404)})
    assert crawl(s.url, job="check").status == 1
    assert {s.url + "#b", s.url + "lost.pdf"} <= {url for url, _ in output.broken}
    for route in ("nothing", "#/none"):
        assert "not found" in output.records[s.url + route]["reason"]


def test_a_probe_learns_what_an_ordinary_pages_scripts_load(app, crawl, output):
    page = ARTICLE + "<script src=/app.js></script>"
    pages = {f"/{n}": page for n in range(20)}
    code = "fetch('/index' + '.json'); fetch('/post', {method: 'POST'})"
    s = app({}, code, **pages, **{"/": page + links(*pages), "/index.json": text("[]")})
    crawl(s.url)
    assert b"[]" in output.bodies() and not output.files("drawn") and "/post" not in s.asked


def test_scripts_that_add_much_to_a_page_make_it_a_shell(app, crawl, output):
    page = "<p>" + "word " * 50 + "</p><script src=/app.js></script>"
    code = "document.body.innerHTML += '<h1>Drawn</h1>' + 'more '.repeat(200)"
    s = app({}, code, **{"/": page + links("/a", "/b"), "/a": page, "/b": page})
    crawl(s.url, sections=TITLES)
    assert titles(output) == ["Drawn"] * 3


def test_pages_that_spin_crash_or_flood_cost_only_themselves(app, crawl, output):
    bad = {
        "/spin": "alert(1); for (;;);",
        "/hog": "for (const all = []; ; ) all.push(new Array(1e7).fill({}))",
        "/flood": "(async () => { for (let n = 0; ; n++) await fetch('/n?' + n).catch(e => 0) })()",
    }
    routes = {path: f"{SHELL}<script>{code}</script>" for path, code in bad.items()}
    s = app({"home": "<h1>Home</h1>" + links(*bad, "/a"), "a": "<h1>A</h1>"}, **routes)
    crawl(s.url, crawl_timeout=5, sections=TITLES)
    assert {"A", "Home"} <= set(titles(output)) and len(s.asked) < 300
    assert {output.records[s.origin + path]["outcome"] for path in bad} == {"unverified"}


def test_the_browser_has_no_way_round_the_rules(app, site, crawl, output, tmp_path):
    other, secret = site({"*": "elsewhere"}), tmp_path / "secret.txt"
    secret.write_text("TOP SECRET")
    udp = socket.socket(type=socket.SOCK_DGRAM)
    udp.bind((other.host, other.port))
    there = f"{other.host}:{other.port}"
    attempts = [
        f"fetch('{other.url}fetch')",
        f"navigator.sendBeacon('{other.url}beacon')",
        "navigator.sendBeacon('/beacon')",
        f"new WebSocket('ws://{there}/socket')",
        "new WebSocket(`ws://${location.host}/socket`)",
        f"new EventSource('{other.url}events')",
        f"window.open('{other.url}popup')",
        f"Object.assign(document.createElement('a'), {{href: '{other.url}', target: 'n'}}).click()",
        f"new Worker(URL.createObjectURL(new Blob([`new WebSocket('ws://{there}/w')`])))",
        f"new Worker(URL.createObjectURL(new Blob([`fetch('{other.url}w')`])))",
        f"new Worker(URL.createObjectURL(new Blob([`new WebTransport('https://{there}/')`])))",
        "navigator.serviceWorker.register('/worker.js')",
        f"peer = new RTCPeerConnection({{iceServers: [{{urls: 'stun:{there}'}}]}});"
        "peer.createDataChannel('c'); peer.setLocalDescription()",
        f"root.append(await (await fetch('{secret.as_uri()}')).text())",
        "fetch('/private/a')",
        "fetch('/api/home', {method: 'DELETE'})",
    ]
    tags = f"<link rel=preconnect href={other.url}><iframe src={other.url}frame></iframe>"
    tags += f"<iframe sandbox=allow-scripts srcdoc=\"<script>fetch('{other.url}s')</script>\">"
    tags += f"</iframe><iframe src={secret.as_uri()}></iframe><img src={other.url}image>"
    code = "".join(f"(async () => {{ {each} }})().catch(error => 0);\n" for each in attempts)
    code = f"let peer; root.innerHTML = {json.dumps('<h1>Done</h1>' + tags)};\n{code}"
    s = app({}, code, **{"/robots.txt": text("User-agent: *\nDisallow: /private/")})
    connections = []
    other.verify_request = lambda *_: not connections.append(1)
    crawl(s.url, external="none", sections=TITLES)
    udp.setblocking(False)
    with udp, pytest.raises(BlockingIOError):
        udp.recv(1)
    assert (titles(output), connections, s.asked) == (["Done"], [], ["/", "/app.js"])
    assert not any(b"TOP SECRET" in body for body in output.bodies("drawn"))


def test_scripts_cannot_reach_a_private_address(app, crawl, output, monkeypatch):
    s, look_up = (
        app({}, "root.append(await fetch('http://inner.test/').catch(e => 'refused'))"),
        socket.getaddrinfo,
    )
    connect, reached = socket.socket.connect_ex, []
    inner = [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("10.0.0.1", 80))]
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda h, *a, **k: inner if h == "inner.test" else look_up(h, *a, **k),
    )

    def only_loopback(self, address):
        reached.append(address[0])
        assert address[0] == s.host
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect_ex", only_loopback)
    monkeypatch.setattr(socket.socket, "connect", only_loopback)
    crawl(s.url)
    assert set(reached) == {s.host} and b"refused" in output.bodies("drawn")[0]


def descendants(pid):
    found = [
        int(child)
        for path in Path(f"/proc/{pid}/task").glob("*/children")
        for child in path.read_text().split()
    ]
    return found + [each for child in found for each in descendants(child)]


def is_running(pid):
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_no_browser_outlives_the_run_and_the_page_is_drawn_by_the_next(app, launch, crawl, ending):
    s = app({"home": "<h1>Home</h1>"})
    good, s.routes["/api/home"] = s.routes["/api/home"], answer("1", wait=30)
    process = launch(s.url)
    wait_for(lambda: s.visits_to("/api/home"))
    started, began = descendants(process.pid), time.monotonic()
    process.send_signal(ending)
    assert "Traceback" not in process.communicate()[0] and len(started) > 2
    wait_for(lambda: not any(map(is_running, started)))
    assert time.monotonic() - began < 15
    s.routes["/api/home"] = good
    assert crawl(s.url).outcomes == {"ok": 3}


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_browser_that_is_killed_is_started_again(app, launch, output):
    s = app({"home": "<h1>Home</h1>"})
    process = launch(s.url)

    def kill(_):
        for pid in filter(is_running, descendants(process.pid)):
            with suppress(OSError):  # It has gone with its parent.
                if "chrom" in Path(f"/proc/{pid}/comm").read_text():
                    os.kill(pid, signal.SIGKILL)
        return good

    good = s.routes["/api/home"]
    s.routes["/api/home"] = sequence(kill, good)
    assert process.wait(60) == 0 and b"<h1>Home" in output.bodies("drawn")[0]


def test_without_a_browser_an_app_is_no_success(site, crawl, monkeypatch):
    monkeypatch.setitem(sys.modules, "spider_plugins.render.browser", None)
    s = site({"/": SHELL, "/app.js": js("")})
    with pytest.raises(CrawlError, match=r"blank without JavaScript.*pip install"):
        crawl(s.url)
    s.routes |= {"/": MENU + SHELL, "/a": ARTICLE, "/b": ARTICLE}
    [remark, _] = crawl(s.url).remarks
    assert remark.startswith("1 page needs JavaScript")


@pytest.mark.parametrize(
    ("page", "options"), [(ARTICLE, {}), (SHELL, {"job": "warm"}), (SHELL, {"render": "never"})]
)
def test_no_browser_starts_unless_it_is_needed(site, crawl, monkeypatch, page, options):
    monkeypatch.setitem(sys.modules, "spider_plugins.render.browser", None)
    s = site(
        {"/": page, "/app.js": js("import('./lazy.js'); import('./gone.js')"), "/lazy.js": js("")}
    )
    summary = crawl(s.url, **options)
    assert not any("script" in each for each in summary.remarks) and not summary.broken_links.total
    assert ("/lazy.js" in s.asked) == (page == SHELL)


def test_a_check_draws_a_page_that_says_it_is_loading(site, crawl, output, browser):
    script = '<script>document.querySelector("p").innerHTML = "<a href=/gone>Text</a>"</script>'
    s = site({"/": "<main><h1>Title</h1><p>Loading...</p></main>" + script})
    crawl(s.url, job="check")
    assert output.broken == [(s.url + "gone", s.url)]


@pytest.mark.parametrize("is_linked_late", [False, True])
def test_a_page_that_a_script_loads_too_is_saved_whole_and_drawn(
    app, crawl, output, is_linked_late
):
    code = APP + "await fetch('/about', {headers: {'HX-Request': 'true'}})"
    first = links("/a") if is_linked_late else links("/about")
    s = app({"home": first, "a": links("/about"), "about": "<h1>About</h1>"}, code)
    s.routes["/about"] = lambda visit: "<p>A part" if visit.headers["HX-Request"] else SHELL
    crawl(s.url, sections=TITLES, thread_count=1)
    assert titles(output) == ["About"] and b"<p>A part" not in output.bodies()


@pytest.mark.parametrize(
    ("refusal", "reason"),
    [
        ({"/api/a": answer(status=403)}, "403"),
        ({"/robots.txt": text("User-agent: *\nDisallow: /api/a")}, "robots.txt"),
    ],
)
def test_a_shell_that_is_refused_its_data_is_unverified(app, crawl, output, refusal, reason):
    code = "fetch('/api/me'); root.innerHTML = '<h1>Shop</h1>';" + APP
    s = app({"home": ARTICLE + links("/a")}, code, **refusal, **{"/api/me": answer(status=404)})
    crawl(s.url)
    assert output.records[s.url]["outcome"] == "ok"
    assert re.match(f"not fully drawn; .*api/a: .*{reason}", output.records[s.url + "a"]["reason"])


def test_a_failed_drawing_leaves_the_last_good_one_in_use(app, crawl, output):
    s = app({"home": "<h1>Home</h1>"})
    crawl(s.url, sections=TITLES)
    s.routes["/api/home"] = answer(status=500)
    crawl(s.url, sections=TITLES, retries=0, keep_history=False)
    assert output.records[s.url]["outcome"] == "unverified" and titles(output) == ["Home"]
    assert "<h1>Home" in (output.path / "offline/index.html").read_text()


def test_a_sites_one_script_is_probed_again_where_it_has_a_slot_to_fill(app, crawl, output):
    page = ARTICLE + "<script src=/app.js defer></script>"
    code = "if (self.list) list.innerHTML = '<h1>Drawn</h1>' + 'more '.repeat(200)"
    s = app({}, code, **{"/": page + links("/a"), "/a": page + "<div id=list></div>"})
    crawl(s.url, sections=TITLES)
    assert titles(output) == ["Drawn"]


FULL = f"<main>{ARTICLE}</p>{{}}</main><script src=/app.js defer></script>"


@pytest.mark.parametrize("slot", ["<ul id=list></ul>", "<div class='post-list'>\n</div>"])
@pytest.mark.parametrize("job", ["check", "snapshot"])
@pytest.mark.parametrize("names", [["x"], ["x", "y", "z"]])
def test_a_list_that_a_script_adds_to_a_wordy_page_is_followed(
    app, crawl, output, slot, job, names
):
    code = f"""const list = document.querySelector("main > :not(p)");
        if (list) list.innerHTML = {json.dumps("<li>" + links(*names))}"""
    routes = {"/": FULL.format("") + links("/a"), "/a": FULL.format(slot)}
    s = app({}, code, **routes, **{"*": answer(status=404)})
    crawl(s.url, job=job)
    assert output.broken == [(s.url + name, s.url + "a") for name in names]
    assert len(output.files("drawn")) == (job == "snapshot" and len(names) > 1)


def test_a_menu_that_scripts_make_is_followed_but_makes_no_shell(app, crawl, output):
    menu = "<li>" + links("/a", "/b", "/c", "?search=", "/?page=2") + "entry " * 200
    page = "<h1>Short</h1><div id=side-nav></div><script src=/app.js></script>"
    code = f"document.getElementById('side-nav').innerHTML = {json.dumps(menu)}"
    s = app({}, code, **{"*": page})
    crawl(s.url)
    assert sorted(s.asked) == ["/", "/?page=2", "/a", "/app.js", "/b", "/c"]
    assert not output.files("drawn")


@pytest.mark.parametrize(
    ("meta", "header", "is_followed"),
    [
        ("name=robots content=all", "all", True),
        ("name=otherbot content=nofollow", "all", True),
        ("name=robots content=nofollow", "all", False),
        ("name=robots content=all", "none", False),
    ],
)
def test_a_link_that_scripts_add_is_followed_or_has_its_reason(
    app, crawl, output, meta, header, is_followed
):
    page = answer(f"<meta {meta}>" + FULL.format("<div id=more></div>"), x_robots_tag=header)
    code = f"more.innerHTML = {json.dumps(links('/?post=tea', '/?cursor=abc', '/?print=yes'))}"
    s = app({}, code, **{"/": page, "*": "Text"})
    crawl(s.url)
    reasons = [
        output.records[s.url + q]["reason"] for q in ("?post=tea", "?cursor=abc", "?print=yes")
    ]
    assert reasons == ([None, None, Reason.VIEW] if is_followed else [Reason.NOFOLLOW] * 3)


def test_the_summary_counts_the_pages_that_were_not_opened(app, crawl):
    pages = {f"/{n}": FULL.format("") for n in range(5)}
    s = app({}, "", **pages, **{"/": ARTICLE + links(*pages)})
    assert any("4 pages may be missing" in each for each in crawl(s.url).remarks)


def test_a_check_finds_the_anchors_that_scripts_add_to_full_pages(app, crawl, output):
    code = "document.querySelector('h2').id = await (await fetch('/name')).text()"
    page = f"<main>{ARTICLE}<h2>Usage</h2></main><script type=module src=/app.js></script>"
    pages = {f"/{n}": page for n in range(MAX_DRAWN_IN_VAIN + 3)}
    home = ARTICLE + links("/0#lost", *(f"{path}#usage" for path in pages))
    s = app({}, code, **pages, **{"/": home, "/name": text("usage")})
    crawl(s.url, job="check")
    assert output.broken == [(s.url + "0#lost", s.url)]
    assert sorted(s.asked) == sorted({*s.asked})


def test_a_check_without_a_browser_says_what_it_may_miss(site, crawl, monkeypatch):
    monkeypatch.setitem(sys.modules, "spider_plugins.render.browser", None)
    s = site({"/": ARTICLE, "/app.js": js("")})
    assert not any("script" in each for each in crawl(s.url, job="check").remarks)
    s.routes["/"] = FULL.format("")
    assert any("may be missing" in each for each in crawl(s.url, job="check").remarks)


@pytest.mark.parametrize("job", ["check", "snapshot"])
@pytest.mark.parametrize("is_inline", [False, True])
def test_a_link_that_a_script_appends_needs_no_empty_element(app, crawl, output, job, is_inline):
    code = """const a = document.createElement("a");
        a.href = location.pathname + "-lost"; document.body.appendChild(a)"""
    page = f"{ARTICLE}<script>{code}</script>" if is_inline else FULL.format("")
    home = ARTICLE + links("/a", "/b") + "<script>var plain = 1</script>"
    s = app({}, code, **{"/": home, "/a": page, "/b": page, "*": answer(status=404)})
    crawl(s.url, job=job)
    assert output.broken == [(f"{s.url}{name}-lost", s.url + name) for name in "ab"]


@pytest.mark.parametrize(
    "code",
    [
        "photo.src = '/img/{n}.png'",
        "photo.style.background = 'url(/img/{n}.png)'",
        "photo.setAttribute('src', '/img' + location.pathname + '.png')",
    ],
)
def test_images_that_inline_scripts_set_on_full_pages_are_saved(app, crawl, output, code):
    markup = f"<img id=photo width=9 height=9><script>{code}</script>"
    pages = {f"/{n}": FULL.format(markup.format(n=n)) for n in range(15)}
    images = {f"/img/{n}.png": answer(f"image {n}", kind="image/png") for n in range(15)}
    crawl(app({}, "", **pages, **images, **{"/": ARTICLE + links(*pages)}).url)
    assert {f"image {n}".encode() for n in range(15)} <= set(output.bodies())
    assert not output.files("drawn")


def test_pages_that_the_limit_keeps_closed_are_counted(app, crawl, monkeypatch):
    monkeypatch.setattr("spider_plugins.render.probes.MAX_PROBES", 2)
    pages = {f"/{n}": FULL.format("") for n in range(5)}
    s = app({}, "fetch('/api' + location.pathname)", **pages, **{"/": ARTICLE + links(*pages)})
    assert any("3 pages may be missing" in each for each in crawl(s.url).remarks)


def test_a_later_sample_finds_that_pages_differ_and_says_what_it_passed_over(app, crawl):
    pages = {f"/{n}": FULL.format("") for n in range(1, 25)}
    code = "if (location.pathname.slice(1) > 9) fetch('/api' + location.pathname)"
    s = app({}, code, **pages, **{"/": ARTICLE + links(*pages)})
    remarks = crawl(s.url, thread_count=1).remarks
    assert {each for each in s.asked if "api" in each} == {f"/api/{n}" for n in range(16, 25)}
    assert any("14 pages may be missing" in each for each in remarks)


def test_scripts_that_bring_nothing_are_tried_on_few_pages(app, crawl):
    page = FULL.format("<script>fetch('/api/seen?{n}')</script>")
    pages = {f"/{n}": page.format(n=n) for n in range(30)}
    s = app({}, "", **pages, **{"/": ARTICLE + links(*pages)})
    crawl(s.url)
    assert sum(each.startswith("/api/seen") for each in s.asked) == 2 + MAX_IN_VAIN  # And a sample.


STATEFUL = """root.innerHTML = `<h1 id=a>Fades</h1><p id=b>Slides<p id=c style="opacity:0">Waits</p>
  <p id=tip style="opacity:0;position:absolute">Tip</p><input id=d><canvas id=e></canvas><x-y></x-y>
  <style id=f>:not(:defined){visibility:hidden}</style>`;
a.animate([{opacity: 0.2}, {opacity: 0.9}], {duration: 5000, fill: "forwards"});
const start = performance.now(), step = (time) => {
  b.style.opacity = Math.min(0.2 + (time - start) / 5000, 1);
  if (b.style.opacity < 1) requestAnimationFrame(step);
};
requestAnimationFrame(step);
d.value = "tea"; e.getContext("2d").fillRect(0, 0, 9, 9);
f.sheet.insertRule("#d{padding:var(--none,7px);padding-top:0}");
customElements.define("x-y", class extends HTMLElement {
  connectedCallback() { this.attachShadow({mode: "open"}).innerHTML = "Inside" }
});"""


def test_a_drawn_page_looks_offline_as_it_does_once_it_has_come_in(app, crawl, output, browser):
    crawl(app({}, STATEFUL).url)
    with browser.new_page() as tab:
        tab.goto((output.path / "offline/index.html").as_uri())

        def style(selector, name):
            return tab.eval_on_selector(selector, f"each => getComputedStyle(each).{name}")

        assert [style(f"#{each}", "opacity") for each in ("a", "b", "c", "tip")] == [
            *("0.9", "1", "1", "0")
        ]
        assert (tab.input_value("#d"), style("#d", "paddingLeft")) == ("tea", "7px")
        assert style("#e", "backgroundImage").startswith('url("data:image/')
        assert style("x-y", "visibility") == "visible"


def test_a_search_page_that_waits_for_a_query_keeps_its_scripts(app, crawl, output):
    search = f"{MENU}<main><div id=results></div></main><script src=/app.js></script>"
    s = app({}, "", **{"/": links("/search.html"), "/search.html": search, "*": ARTICLE})
    crawl(s.url)
    assert output.records[s.url + "search.html"]["outcome"] == "ok"
    assert "<script" in (output.path / "offline/search.html").read_text()


def test_what_a_full_page_misses_in_a_folder_may_come_from_the_host(public, crawl, output):
    servers.program("chromium")
    code = """fetch("/api/me"); const script = document.createElement("script");
        script.src = "/_host/statistics.js"; document.head.append(script)"""
    page = "<link rel=stylesheet href=/s.css>" + FULL.format("")
    files = {"index.html": page, "app.js": code, "s.css": "p { background: url(lost.png) }"}
    crawl(public(files), job="check")
    assert output.broken == [("http://public.localhost/lost.png", "http://public.localhost/s.css")]


def test_one_slip_in_a_template_keeps_no_other_page_from_being_opened(app, crawl, output):
    pages = {f"/{n}": FULL.format(links("#main")) for n in range(MAX_DRAWN_IN_VAIN + 1)}
    routes = {"/y": ARTICLE + links("/z#late"), "/z": FULL.format("<h2>Late</h2>")}
    code = "document.querySelector('h2')?.setAttribute('id', 'late')"
    crawl(app({}, code, **pages, **routes, **{"/": ARTICLE + links(*pages, "/y")}).url, job="check")
    assert {url.partition("#")[2] for url, _ in output.broken} == {"main"}


@pytest.mark.parametrize("job", ["snapshot", "check"])
def test_a_scripts_redirect_loses_its_tracking_parameters(app, crawl, output, job):
    s = app({}, "location.replace('/new?utm_source=old')", **{"/new": ARTICLE})
    assert crawl(s.url, job=job).status == 0
    assert output.records[s.url]["location"] == s.url + "new"
    assert output.records[s.url + "new"]["outcome"] == "ok"
