import itertools
import threading
from pathlib import Path
from urllib.parse import parse_qs

import pytest

from loopback import answer, links, moved
from mini_spider import ConfigError, CrawlError

FORM = """<form action=/find><input name=q></form>
<form method=POST action=/login><input type=hidden name=csrf value=t0k><input name=user>
<input type=password name=pass><input type=checkbox name=off><select name=s><option>1</select>
<button name=go value=in></button><button name=cancel></button></form>"""
EXPECTED = {"csrf": ["t0k"], "user": ["me"], "pass": ["s3cret"], "s": ["1"], "go": ["in"]}


def members(site, locked_out, lifetime=999):
    """A site whose sessions end after `lifetime` pages."""
    left, numbers, lock = {}, itertools.count(), threading.Lock()

    def login(visit):
        if parse_qs(visit.data.decode()) != EXPECTED:
            return FORM
        left[cookie := f"id={next(numbers)}"] = lifetime
        return moved("/welcome", 303, Set_Cookie=cookie)

    def page(visit):
        with lock:
            left[cookie] = left.get(cookie := visit.headers["Cookie"], 0) - 1
            if left[cookie] < 0:
                return locked_out
        return f"members {visit.target}" + links(*range(30), "/logout", "/admin")

    return site({"/login": login, "/welcome": "hello", "/admin": answer(status=403), "*": page})


def login(s, password="s3cret"):
    return {"login": {"url": s.url + "login", "field.user": "me", "field.pass": password}}


@pytest.mark.parametrize(
    "locked_out", [moved("/login?next=x"), moved("/sign-in"), FORM, answer(status=401)]
)
@pytest.mark.parametrize("threads", [1, 4])
def test_an_expired_session_is_renewed_and_no_login_page_is_saved(
    site, crawl, output, locked_out, threads
):
    s = members(site, locked_out, lifetime=7)
    crawl(s.url, sections=login(s), thread_count=threads)
    assert [body[:7] for body in output.bodies()] == [b"members"] * 31
    assert output.broken[0][0] == s.url + "admin"
    assert "/logout" not in s.asked
    assert not any(b"s3cret" in data for data in output.files("").values())


def test_a_wrong_password_stops_before_any_page(site, crawl):
    s = members(site, FORM)
    with pytest.raises(CrawlError, match="login failed: the site asks for the password again"):
        crawl(s.url, sections=login(s, "wrong"))
    assert s.asked == ["/login", "/login"]


def test_a_misnamed_field_is_told_with_the_real_names(site, crawl):
    s = members(site, FORM)
    with pytest.raises(CrawlError, match=r"no form .* has name; its fields are: q, csrf, user"):
        crawl(s.url, sections={"login": {"url": s.url + "login", "field.name": "me"}})


def test_a_browsers_cookie_file_is_read(site, crawl):
    s = site({"/": "x"})
    lines = [
        f"#HttpOnly_{s.host}\tFALSE\t/\tFALSE\t0\ta\t1",
        f"{s.host}\tFALSE\t/\tFALSE\t5\told\t2",
    ]
    Path("jar").write_text(
        "\r\n".join([*lines, "", ".b.test\tTRUE\t/\tFALSE\t0\tother\t3"]), "utf-16"
    )
    crawl(s.url, cookies_file="jar")
    assert s.visits[-1].headers["Cookie"] == "a=1"
    Path("jar").write_text('# title\n[{"name": "a"}]')
    with pytest.raises(ConfigError, match="jar, line 2"):
        crawl(s.url, cookies_file="jar")


@pytest.mark.parametrize("method", ["get", "post"])
def test_each_search_result_is_saved_and_crawled(site, crawl, output, method):
    def find(visit):
        query = parse_qs(visit.data.decode() or visit.target.partition("?")[2], encoding="gbk")
        return links(f"/item/{query['q'][0]}-{query['in'][0]}") if "q" in query else "an item"

    form = (
        f"<table><form method={method} action=/find><tr><td><input name=q><input name=in value=all>"
    )
    s = site({"/": answer(form, kind="text/html; charset=gbk"), "*": find})
    crawl(s.url, sections={"form:shop": {"url": s.url, "field.q": "red\n茶"}})
    assert sorted(t for t in s.asked if "item" in t) == ["/item/%E8%8C%B6-all", "/item/red-all"]
    assert len(output.bodies()) == 5


@pytest.mark.parametrize("form_at", ["/", "/?page=login"])
def test_a_site_that_routes_by_query_keeps_its_members_pages(site, crawl, output, form_at):
    left = [0]

    def page(visit):
        if visit.method == "POST":
            left[0] = 4
            return "welcome"
        left[0] -= 1
        return (
            FORM
            if left[0] < 0 or visit.target == form_at
            else links(*(f"/?p={n}" for n in range(9)))
        )

    s = site({"*": page})
    sections = {"login": login(s)["login"] | {"url": s.origin + form_at}}
    assert crawl(s.url + "?p=0", sections=sections, thread_count=1).saved == 9
    assert not any(b"<form" in body for body in output.bodies())


def test_forbidden_pages_cause_few_logins(site, crawl):
    s = members(site, FORM)
    s.routes |= {f"/{n}": answer(status=403) for n in range(30)}
    crawl(s.url, sections=login(s), thread_count=1)
    assert sum(visit.method == "POST" for visit in s.visits) == 4


def test_results_that_wait_in_the_session_are_all_collected(site, crawl, output):
    form = """<form method=post><input name=q><input name=password><input type=submit name=reset>
    <fieldset disabled><input name=no></fieldset><button name=go value=1 formaction=/find>"""
    last = []
    s = site(
        {"/": form, "/find": lambda visit: last.append(visit.data.decode()) or moved("/r/", 303)}
    )
    s.routes |= {"/r/": lambda _: links(last[-1].replace("password=s3cret", "")), "*": "item"}
    fields = {"field.q": "a\nb\nc", "field.password": "s3cret", "field.go": "1"}
    crawl(s.url, sections={"form:shop": {"url": s.url} | fields})
    assert {f"/r/q={q}&&go=1" for q in "abc"} < set(s.asked)
    assert not any(b"s3cret" in name.encode() + data for name, data in output.files("").items())


@pytest.mark.parametrize(
    "form",
    [
        "<table><tr><td><form method=post><input name=q><tr><td><input name=t></form></table>",
        "<div><form method=post><input name=t value=1></div><input name=q></form><input name=no>",
        "<form method=post><input name=q><input type=image name=go><input type=image name=no>",
        "<form method=post accept-charset='x gbk'><input name=q><input type=hidden name=_charset_>",
        "<form method=post accept-charset=iso-8859-1><input name=q><input name=名>",
        "<form method=post><input name=q><form action=/no><input name=t></form><input name=no>",
        "<input name=t form=f><form method=post id=f><input name=q><input name=no form=g></form>",
        "<form method=post><input name=q><textarea name=t>\na\nb</textarea><input type=file name=f>"
        "<select name=s><option disabled>1<option> a  b </select><input type=radio name=r checked>"
        "<template><input name=no></template><button name=b>Go</button>",
    ],
    ids=range(8),
)
def test_a_form_is_sent_as_chromium_sends_it(site, crawl, browser, form):
    s = site({"/": lambda visit: form if visit.method == "GET" else "result"})
    crawl(s.url, sections={"form:search": {"url": s.url, "field.q": "茶"}})
    page = browser.new_page()
    page.goto(s.url)
    page.fill("[name=q]", "茶")
    with page.expect_navigation():
        page.evaluate("""() => {
            const button = document.querySelector("button, [type=image]")
            document.forms[0].requestSubmit(button)
        }""")
    page.close()
    ours, chromiums = (visit.data for visit in s.visits if visit.method == "POST")
    assert ours == chromiums


@pytest.mark.parametrize("attributes", ["Domain=", "Domain=localhost", "Secure", "Max-Age=3600.0"])
def test_cookies_that_browsers_take_on_localhost(site, crawl, output, attributes):
    s = site({"/": answer(links("/a"), Set_Cookie=f"sid=1; {attributes}"), "/a": "a"})
    crawl(f"http://localhost:{s.port}/")
    assert s.visits_to("/a")[0].headers["Cookie"] == "sid=1"


def test_a_refusal_that_shows_no_form_is_no_success(site, crawl):
    s = site({"/": links("/members"), "/members": moved("/login")})
    s.routes["/login"] = lambda visit: "Wrong password" if visit.data else FORM
    with pytest.raises(CrawlError, match=r"login failed: .* \S+/members still asks"):
        crawl(s.url, sections=login(s))


def test_a_page_that_stays_closed_is_named(site, crawl):
    s = members(site, FORM)
    s.routes["/admin"] = moved("/login")
    summary = crawl(s.url, sections=login(s))
    [table] = [table for table in summary.tables if table.title.startswith("Closed")]
    assert (summary.status, table.problem, table.rows) == (0, True, [(s.url + "admin",)])


@pytest.mark.parametrize("locked_out", [moved("/login"), FORM])
def test_a_page_about_logins_is_renewed_like_any_other(site, crawl, output, locked_out):
    s = members(site, locked_out, lifetime=1)
    crawl(s.url, s.url + "docs/oauth2", sections=login(s), thread_count=1, max_depth=0)
    assert any(b"members /docs/oauth2" in body for body in output.bodies())


def test_the_command_lists_the_pages_that_stay_closed(site, command):
    s = members(site, FORM)
    s.routes |= {"/admin": moved("/login?next=admin"), "/login?next=admin": FORM}
    fields = "".join(f"{key} = {value}\n" for key, value in login(s)["login"].items())
    Path("a.conf").write_text("[spider]\n[login]\n" + fields)
    status, printed = command("-c", "a.conf", s.url)
    assert status == 0
    assert f"Closed in spite of the login:\n  {s.url}admin\n" in printed


@pytest.mark.parametrize(
    ("query", "fails"),
    [("login=failed", True), ("error=1", True), ("error=0", False), ("to=/errors/", False)],
)
def test_a_login_that_leads_to_an_error_url_has_failed(site, crawl, query, fails):
    s = site({"/login": lambda visit: moved(f"/?{query}") if visit.data else FORM, "*": "home"})
    if fails:
        with pytest.raises(CrawlError, match="tells of an error"):
            crawl(s.url, sections=login(s))
    else:
        assert crawl(s.url, sections=login(s)).saved == 1


def test_pages_that_only_resemble_a_login_are_saved(site, crawl, output):
    s = members(site, FORM)
    sign_up = "<form action=/register><input name=user><input type=password name=pass></form>"
    profile = sign_up.replace("</form>", "<input type=password name=again></form>")
    judge = s.routes["/login"]
    s.routes["/login"] = lambda visit: judge if visit.data else sign_up + FORM
    s.routes |= {"/1": profile, "/2": moved("/how-to-blog-in-may"), "/3": moved("/docs/sso/", 301)}
    summary = crawl(s.url, sections=login(s), ignore_urls="/admin")
    assert profile.encode() in output.bodies()
    assert [visit.target for visit in s.visits if visit.data] == ["/login"]
    assert not any(table.rows for table in summary.tables if table.problem)
