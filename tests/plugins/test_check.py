import json
import ssl
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
import trustme

from loopback import answer, links, moved, raw, text
from mini_spider import ConfigError


@pytest.fixture
def check(crawl):
    return lambda *seeds, **options: crawl(*seeds, job="check", retries=0, **options)


def table(summary, title):
    return next(each.rows for each in summary.tables if each.title == title)


def test_every_broken_link_comes_with_every_source_and_its_text(site, check, output):
    other = site({"/ok": links("/not-ours")})
    s = site(
        {
            "/": links("/a", "/dead", other.url + "ok"),
            "/a": links("/dead", other.url) + "<img src=i alt=Pic>",
        }
    )
    summary = check(s.url)
    assert summary.status == 1
    assert [(url, source, label) for url, _, source, label in summary.broken_links.rows] == [
        (other.url, s.url + "a", f"to {other.url}"),
        (s.url + "dead", s.url, "to /dead"),
        (s.url + "dead", s.url + "a", "to /dead"),
        (s.url + "i", s.url + "a", "Pic"),
    ]
    assert (sorted(other.asked), output.files()) == (["/", "/ok"], {})


def test_anchors_are_checked_through_redirects_and_on_the_deepest_pages(site, check, output):
    good = (
        "#own",
        "/p#id",
        "/p#%E8%8C%B6",
        "/old#name",
        "/p#TOP",
        "/p#/route",
        "/p#id:~:text=x",
        "/t#L1",
    )
    s = site({
        "/": "<p id=own>" + links(*good, "#no", "/p#ID", "/old#no"),
        "/old": moved("/p"),
        "/p": "<p id=id><p id=茶><a name=name>" + links("/beyond", "#ignored"),
        "/t": text("x"),
    })  # fmt: skip
    check(s.url, max_depth=0)
    assert output.broken == [(s.url + name, s.url) for name in ("#no", "old#no", "p#ID")]
    assert "/beyond" not in s.asked


@pytest.mark.parametrize(
    "route",
    [
        answer(status=429),
        answer(status=403),
        answer(status=999),
        answer("Just a moment...", 503),
        moved("/accounts/login?next=/"),
    ],
)
def test_a_wall_on_another_site_is_no_alarm(site, check, output, route):
    other = site({"/": route})
    assert check(site({"/": links(other.url)}).url).status == 0
    assert output.records[other.url]["outcome"] == "unverified"


def test_bodies_without_links_to_check_are_not_downloaded(site, check):
    endless = raw(b"HTTP/1.1 200 OK\r\nContent-Type: video/mp4\r\n\r\n", forever=b"x", gap=0.01)
    summary = check(site({"/": links("/film", site({"/": endless}).url), "/film": endless}).url)
    assert summary.outcomes == {"ok": 3}


@pytest.mark.parametrize(
    "lost",
    [
        lambda visit: f"<h1>Sorry</h1> {visit.target} is not here. Request {visit.time}",
        moved("/oops"),
    ],
)
def test_a_not_found_page_that_answers_200_is_unverified(site, check, output, lost):
    s = site(
        {
            "/": links("/real", "/typo"),
            "/real": "<h1>Sorry</h1> we are closed",
            "/oops": "oops",
            "*": lost,
        }
    )
    summary = check(s.url)
    assert (summary.status, [row[0] for row in table(summary, "Not checked")]) == (
        0,
        [s.url + "typo"],
    )
    assert not any("mini-spider" in url for url in output.records)


def test_permanent_redirects_and_changes_since_the_last_check_are_told(site, check):
    s = site({"/": links("/old", "/a", "/b", "/c"), "/old": moved("/", 301), "/a": "a"})
    check(s.url)
    s.routes |= {"/a": answer(status=404), "/b": "b", "/c": answer("Just a moment...", 403)}
    summary = check(s.url)
    assert table(summary, "Since the last check") == [
        (s.url + "a", "newly broken"),
        (s.url + "b", "mended"),
    ]
    assert table(summary, "Links through permanent redirects") == [
        (s.url + "old", f"now {s.url}", s.url, "to /old")
    ]


def test_what_was_not_checked_is_counted(site, command):
    s = site(
        {
            "/robots.txt": text("User-agent: *\nDisallow: /no"),
            "/": links("/no", "/a", "/b"),
            "/a": "a",
        }
    )
    status, printed = command(s.url, "--job", "check", "--max-pages", 2)
    assert status == 0
    for words in (
        "2 skipped.",
        "1 skipped: disallowed by robots.txt",
        "not reached: max_pages",
    ):
        assert words in printed


def test_malformed_links_are_broken_and_templates_are_left_alone(site, check, output):
    s = site({"/": links("http://a b.test/", "sip://a b") + "<template><a href='#{{id}}'>"})
    assert check(s.url).status == 1
    assert output.broken == [("http://a b.test/", s.url)]


def test_a_link_is_not_mended_by_its_source_failing(site, check):
    s = site({"/": links("/a"), "/a": links("/dead")})
    check(s.url)
    s.routes["/a"] = answer("<script src=recaptcha.js></script>", 503)
    assert table(check(s.url), "Since the last check") == [(s.url + "a", "newly broken")]


def test_chinese_pages_with_numbers_are_not_taken_for_the_not_found_page(site, check):
    s = site(
        {"/": links("/a", "/typo"), "/a": "<h1>公司</h1>成立于2008年", "*": "<h1>公司</h1>404错误"}
    )
    assert [row[0] for row in table(check(s.url), "Not checked")] == [s.url + "typo"]


def test_a_url_that_could_not_be_checked_is_printed_once(site, command):
    s = site({"/": links("/typo"), "*": "<h1>Page not found</h1>"})
    assert command(s.url, "--job", "check")[1].count(f"{s.url}typo") == 1


def test_quiet_does_not_hide_that_nothing_was_looked_at(site, command):
    s = site({"/": "<meta name=robots content=nofollow>" + links("/dead")})
    assert f"{s.url}dead  nofollow" in command(s.url, "--job", "check", "--quiet")[1]


def places(summary):
    return {url.rpartition("/")[2]: source.label for url, _, source, _ in summary.broken_links.rows}


def test_each_file_is_read_once_whatever_its_robots_rules_say(public, check):
    folder = public({
        "robots.txt": "User-agent: *\nDisallow: /",
        "index.html": "<meta name=robots content=nofollow>" + links("%61", "index.html", "one"),
        "a.html": "\n" + links("#two"),
        "ads/orphan.html": "\r\n\r\n" + links("three"),
    })  # fmt: skip
    assert (summary := check(folder)).broken_links.total == 3
    assert places(summary) == {
        "one": "public/index.html:1",
        "a.html#two": "public/a.html:2",
        "three": "public/ads/orphan.html:3",
    }


def test_a_servers_faults_have_their_lines_at_no_further_request(site, check):
    lines = [
        "<!-- <a href=a?b&c> --><base href=/d/><link rel=stylesheet href=s.css>",
        "<a href='a?b&amp;c&utm_source=x'>",
        "<img srcset='/ok 1x, 茶.png 2x'><a href='http://x y/'>",
        "<style>p { background: url(/d/in.png) }</style>",
    ]
    css = answer(
        "a { background: url(/ok?bout.png) }\nb { background: url(out.png) }", kind="text/css"
    )
    s = site({"/": "\n".join(lines), "/d/s.css": css, "/ok": "", "/ok?bout.png": ""})
    found = {name: label.removeprefix(s.url) for name, label in places(check(s.url)).items()}
    assert found == {
        "a?b&c": " line 2",
        "%E8%8C%B6.png": " line 3",
        "": " line 3",
        "in.png": " line 4",
        "out.png": "d/s.css line 2",
    }
    assert len(s.asked) == len(set(s.asked))


def test_what_works_in_a_browser_is_no_alarm(site, check):
    other = site({"/": lambda v: "" if "text/html" in v.headers["Accept"] else answer(status=404)})
    s = site({
        "/": links(other.url, "/cdn-cgi/trace", "/p#usage", "/p#late"),
        "/p": "<title>t</title><div id=user-content-usage></div><body id=late>",
    })  # fmt: skip
    assert check(s.url).status == 0


def test_tls_that_browsers_cope_with_is_unverified_on_another_site(site, check, monkeypatch):
    root = trustme.CA()
    root.cert_pem.write_to_path(path := Path("ca.pem").absolute())
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    contexts = [ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) for _ in range(3)]
    leaf = root.create_child_ca().issue_cert("127.0.0.1")
    Path("leaf.pem").write_bytes(leaf.private_key_pem.bytes() + leaf.cert_chain_pems[0].bytes())
    contexts[0].load_cert_chain("leaf.pem")
    root.issue_cert("127.0.0.2", key_type=trustme.KeyType.RSA).configure_cert(contexts[1])
    contexts[1].maximum_version = ssl.TLSVersion.TLSv1_2
    contexts[1].set_ciphers("AES128-SHA")
    root.issue_cert("wrong.test").configure_cert(contexts[2])
    urls = [site({"/": ""}, context).url for context in contexts]
    summary = check(site({"/": links(*urls)}).url)
    assert [row[0] for row in table(summary, "Unverified")] == urls[:2]
    assert [row[0] for row in summary.broken_links.rows] == urls[2:]


def test_own_images_in_json_ld_and_scripts_that_get_the_apps_shell(site, check):
    logo = {"@type": "ImageObject", "url": "/logo.png", "@id": "/#logo"}
    data = {"@type": "Post", "url": "/no", "image": ["/a.png", "http://b.test/b"], "by": logo}
    page = (
        f"<script type=application/ld+json>{json.dumps(data)}</script><script src=app.js></script>"
    )
    s = site({"/": page, "/app.js": "<!DOCTYPE html><div id=app></div>"})
    assert list(places(check(s.url, render="never"))) == ["a.png", "app.js", "logo.png"]


def test_known_faults_pass_and_mended_ones_are_named(public, command):
    arguments = public({"index.html": links("/a", "/b", "#茶")}), "--job=check", "--baseline=k.txt"
    assert "--update-baseline writes it" in command(*arguments)[1]
    assert command(*arguments, "--update-baseline")[0] == 0
    assert command(*arguments, "-q") == (0, "")
    Path("k.txt").write_text(Path("k.txt").read_text("utf-8") + "\n/c  # as typed\r\n", "utf-16")
    public({"index.html": links("/a", "/c", "/new", "#%E8%8C%B6")})
    status, printed = command(*arguments, "-q")
    assert (status, [line.split()[:2] for line in printed.splitlines() if "  http" in line]) == (
        1,
        [["http://public.localhost/new", "404"], ["http://public.localhost/b", "mended"]],
    )
    command(*arguments, "--update-baseline")
    assert [line[-3:] for line in Path("k.txt").read_text("utf-8").splitlines()[1:] if line] == [
        "/#茶",
        "t/a",
        "ped",
        "new",
    ]


def test_formats_own_standard_output_and_keep_text_as_text(public, launch, monkeypatch):
    text = "50%0A ::warning::x ]]><\x01"
    public({"a,b/index.html": f"\n<a href=/gone>{text.replace('<', '&lt;')}</a>"})
    monkeypatch.setenv("GITHUB_WORKSPACE", str(Path().absolute()))

    def run(name):
        process = launch("public", "--job=check", "--format", name, stderr=subprocess.PIPE)
        printed, messages = process.communicate()
        assert messages.splitlines()[-1].startswith("Failed: 1 broken link")
        return printed

    assert json.loads(run("jsonl")) == {
        "url": "http://public.localhost/gone",
        "reason": "404 Not Found",
        "status": 404,
        "source": "http://public.localhost/a,b/",
        "text": text,
        "line": 2,
        "file": "public/a,b/index.html",
    }
    [note] = run("github").splitlines()
    assert note.startswith("::error file=public/a%2Cb/index.html,line=2,")
    assert "50%250A" in note
    [failure] = ElementTree.fromstring(run("junit")).iter("failure")
    assert text[:-1] in failure.get("message")


def test_formats_for_ci_go_with_a_check(spider):
    with pytest.raises(ConfigError, match="junit goes with job = check"):
        spider("a.test", format="junit")


def test_the_owners_robots_rules_are_told_once(site, command):
    s = site({"/robots.txt": text("User-agent: *\nDisallow: /no"), "/": links("/no")})
    first, second = (command(s.url, "--job", "check", "--quiet")[1] for _ in range(2))
    assert ("disallowed" in first, second) == (True, "")


def test_pages_that_are_no_seeds_and_pages_that_send_on(public, check):
    folder = public({
        "index.html": links(".well-known/p.html", "old.html#there"),
        ".well-known/p.html": "<style>/* dead */\np { background: url(dead) }</style>",
        "old.html": "<meta http-equiv=refresh content='0; url=/'>",
    })  # fmt: skip
    assert places(check(folder)) == {"dead": "public/.well-known/p.html:2"}


def test_any_fault_can_be_made_known(public, check):
    folder = public({"index.html": links("#Step #2", "#q&quot;", "http://a b/ ", "#50%")})
    check(folder, baseline="known.txt", update_baseline=True)
    summary = check(folder, baseline="known.txt")
    assert (summary.status, summary.figures["known"]) == (0, "4")


def test_a_refresh_for_browsers_without_scripts_excuses_no_anchor(public, check):
    page = '<head><noscript><meta http-equiv=refresh content="0;url=/"></noscript></head><p id=a>'
    summary = check(public({"index.html": links("b.html#a", "b.html#no"), "b.html": page}))
    assert list(places(summary)) == ["b.html#no"]


@pytest.mark.parametrize("is_staged", [False, True])
def test_a_redirects_fragment_takes_the_place_of_the_links(site, check, is_staged):
    routes = {"/a": moved("/b"), "/b": moved("/new#y"), "/c": moved("/new"), "/new": "<p id=y>"}
    s = site({"/": links("/a#x", "/b#x", "/c#x")} | routes)
    home = "https://www.example.test/" if is_staged else s.url
    summary = check(s.url, **({"site_url": home} if is_staged else {}))
    assert [row[0] for row in summary.broken_links.rows] == [home + "c#x"]


def test_links_to_the_authors_disk_and_mistyped_schemes_are_broken(public, crawl, output):
    slips = ["C:/a.pdf", "file:///Users/ann/a.pdf", "htttps://a.test/", "ttp://a.test/"]
    fine = "file:///usr/share/doc/", "tftp://a.test/", "tel:123", "mailto:a@a.test"
    folder = public({"index.html": links(*slips[1:], *fine) + f"<img src={slips[0]}>"})
    assert crawl(folder, job="check", external="none").status == 1
    assert [url for url, _ in output.broken] == slips


def test_the_anchors_of_frames_icons_and_redirects_are_checked(site, check):
    icons = "".join(f"<use href=i.svg#{each} />" for each in ("cart", "none", "svgView(a)"))
    s = site({
        "/": f"<iframe src=a#y></iframe><iframe src=a#lost></iframe><svg>{icons}<use href=#own />"
        f"</svg>{links('/good', '/bad')}",
        "/good": moved("/a#" + "é".encode().decode("latin-1")),
        "/bad": moved("/a#gone"),
        "/a": "<p id=y><p id=é>",
        "/i.svg": answer("<svg><symbol id='cart'/></svg>", kind="image/svg+xml"),
    })  # fmt: skip
    assert [(url, source) for url, _, source, _ in check(s.url).broken_links.rows] == [
        (s.url + "a#gone", s.url + "bad"),
        (s.url + "a#lost", s.url),
        (s.url + "i.svg#none", s.url),
    ]


def test_the_anchor_to_which_a_meta_tag_sends_the_browser_is_checked(public, check):
    tag = "<title>Moved</title>\n<meta http-equiv=Refresh content='0; url=/#{}'>"
    pages = {f"{name}.html": tag.format(name) for name in ("here", "lost")}
    summary = check(public(pages | {"index.html": "<p id=here>"}))
    assert places(summary) == {"#lost": "public/lost.html:2"}


def test_a_template_that_a_theme_has_left_in_the_folder_is_no_page(public, check, output):
    template = "<!-- Generated. -->\n{% macro head() %}<link rel=stylesheet href='{{ path }}'>"
    pages = {"index.html": "{% include head %}" + links("/dead"), "_static/macros.html": template}
    check(public(pages))
    assert output.broken == [("http://public.localhost/dead", "http://public.localhost/")]


def test_in_a_folder_links_named_like_actions_or_tools_are_checked(public, check, output):
    dead = "add-to-cart.html", "delete", "login.html?next=/", "recipe.html?print=1"
    check(public({"index.html": links(*dead)}))
    assert [url.partition(".localhost/")[2] for url, _ in output.broken] == list(dead)


def test_the_error_page_may_name_itself_as_generators_do(public, check, output):
    page = "<link rel=canonical href=/404/>" + links("/lost", "#0", "#_")
    check(public({"index.html": "Home", "404.html": page}))
    assert [url for url, _ in output.broken] == ["http://public.localhost/lost"]


@pytest.mark.parametrize("href", ["httsp://a.example", "localhost:4000/a", "mailo:a@b.example"])
def test_a_scheme_that_is_a_slip_is_no_valid_url(public, check, output, href):
    check(public({"index.html": links(href, "ssh://a.example", "tel:4000", "mailto:a@b.example")}))
    assert [url for url, _ in output.broken] == [href]


@pytest.mark.parametrize(
    "files",
    [
        {"en/sitemap.xml": "<urlset><url><loc>https://a.example/b/en/</loc></url></urlset>"},
        {
            "en/a.html": "<link rel=stylesheet href=https://a.example/b/s.css>"
            + links("https://a.example/b/")
        },
    ],
)
def test_a_folder_tells_its_address_by_inner_sitemaps_or_its_links(public, check, output, files):
    pages = {"index.html": links("https://a.example/b/lost"), "en/index.html": "Hi", "s.css": ""}
    check(public(pages | files), external="none")
    assert output.broken == [("https://a.example/b/lost", "https://a.example/b/")]


@pytest.mark.parametrize("paths", [[], ["", "about/"]])
def test_a_cdn_or_a_parent_site_is_not_a_folders_address(public, spider, paths):
    page = "<link rel=stylesheet href=https://a.example/s.css>"
    files = {"index.html": page + links(*(f"https://a.example/{p}" for p in paths)), "s.css": ""}
    assert spider(public(files), job="check").config.seeds.site_url is None


def test_a_folder_that_was_built_for_a_base_path_gets_a_hint(public, check):
    files = {"index.html": links("/repo/a", "/repo/b"), "a.html": "A", "b.html": "B"}
    assert any("--site-url https://example.com/repo/" in r for r in check(public(files)).remarks)


def test_a_quiet_check_prints_the_links_that_a_catch_all_page_answers(site, command):
    s = site({"*": "<h1>Home</h1>" + links("/abuot")})
    assert s.url + "abuot" in command(s.url, "--job", "check", "--quiet")[1]
