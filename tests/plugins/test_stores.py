"""One contract for all stores, against real servers."""

import base64
import gzip
import json
import os
import random
import signal
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import gridfs
import pymongo
import pytest
import sqlalchemy as sa
from fastwarc.warc import ArchiveIterator, WarcRecordType

import servers
from loopback import answer, links, moved, tagged, tree, wait_for
from mini_spider import ConfigError, CrawlError
from spider_plugins.stores import batch
from spider_plugins.stores.sql import PAGES, SqlStore

SERVERS = {"postgresql": servers.Postgres, "mariadb": servers.MariaDB, "mongodb": servers.Mongo}


@pytest.fixture(scope="module")
def server_of():
    with ExitStack() as stack:
        started = {}
        yield (
            lambda kind: (
                started.get(kind) or started.setdefault(kind, stack.enter_context(SERVERS[kind]()))
            )
        )


def sql_rows(url):
    engine = SqlStore(url)._engine
    with engine.connect() as connection:
        rows = connection.execute(sa.select(PAGES)).mappings().all()
    engine.dispose()
    return rows


def mongo_rows(url):
    database = pymongo.MongoClient(url).get_default_database()
    files = gridfs.GridFS(database)
    return [
        {"body": "body_id" in row and files.get(row["body_id"]).read()} | row
        for row in database.pages.find()
    ]


def warc_records(output):
    for path in sorted(output.path.glob("warc/*"), key=os.path.getmtime):
        gzip.decompress(path.read_bytes())
        for check in ("verify_block_digest", "verify_payload_digest"):
            with path.open("rb") as file:
                records = ArchiveIterator(
                    file, WarcRecordType.response, parse_http="payload" in check
                )
                assert all(getattr(record, check)() for record in records)
        with path.open("rb") as file:
            for record in ArchiveIterator(file, WarcRecordType.response):
                yield (
                    record.headers["WARC-Target-URI"],
                    record.http_headers.status_code,
                    record.reader.read(),
                )


@pytest.fixture
def store(request, server_of, output):
    """Its setting, its server, and a function that gives URL -> body."""
    kind = request.param
    server = server_of(kind) if kind in SERVERS else None
    url = server.url if server else {"sqlite": "sqlite:///p.db"}.get(kind, kind)

    def bodies(s):
        if kind == "files":
            return {
                u: (output.path / r["path"]).read_bytes()
                for u, r in output.records.items()
                if r["path"]
            }
        if kind == "warc":
            return {url: body for url, status, body in warc_records(output) if status == 200}
        rows = [
            r
            for r in (mongo_rows if "mongo" in kind else sql_rows)(url)
            if r["url"].startswith(s.url)
        ]
        assert len(rows) == len({row["url"] for row in rows})
        return {row["url"]: row["body"] for row in rows}

    return SimpleNamespace(url=url, server=server, bodies=bodies)


ALL = pytest.mark.parametrize("store", ["files", "warc", "sqlite", *SERVERS], indirect=True)


@ALL
def test_a_store_holds_each_body_exactly_and_takes_the_newer_one(site, crawl, store):
    large = random.Random(2).randbytes(16_000_000)
    pages = {"A": b"upper", "a": b"\0\xff'\\", "empty": b"", "x" * 5000: b"long", "large": large}
    s = site({f"/{name}": answer(body, kind="a/b", X_Odd="\xe9\0") for name, body in pages.items()})
    s.routes["/"] = home = links(*pages, "dead")
    crawl(s.url, stores=store.url)
    s.routes["/A"], pages["A"] = "newer", b"newer"
    crawl(s.url, stores=store.url)
    assert store.bodies(s) == {s.url + name: body for name, body in pages.items()} | {
        s.url: home.encode()
    }


@ALL
def test_a_store_added_later_is_filled(site, crawl, store):
    s = site({"/": tagged("same")})
    crawl(s.url)
    crawl(s.url, stores=["files", store.url])
    assert store.bodies(s) == {s.url: b"same"}


@pytest.mark.parametrize("store", list(SERVERS), indirect=True)
@pytest.mark.parametrize("waits", [True, False])
def test_a_database_that_goes_down_loses_nothing(site, crawl, store, monkeypatch, waits):
    s = site(tree(200))
    s.routes["/60"] = lambda _, route=s.routes["/60"]: (
        s.routes.update({"/60": route}) or interrupt() or route
    )

    def interrupt():
        store.server.stop()
        if waits:
            threading.Timer(0.5, store.server.start).start()

    monkeypatch.setattr(batch, "PATIENCE", 60 if waits else 0.2)
    options = {"stores": store.url, "crawl_timeout": 60, "thread_count": 1}
    if not waits:
        with pytest.raises(CrawlError, match="cannot write to the store"):
            crawl(s.url, **options)
        store.server.start()
    crawl(s.url, **options)
    assert len(store.bodies(s)) == 200


@pytest.mark.parametrize("store", ["mariadb"], indirect=True)
def test_a_database_that_goes_silent_ends_the_run(site, crawl, store, monkeypatch):
    s, process = site(tree(100)), store.server.process
    s.routes["/9"] = lambda _: process.send_signal(signal.SIGSTOP) or "x"
    monkeypatch.setattr(batch, "PATIENCE", 1)
    try:
        with pytest.raises(CrawlError, match="it does not answer"):
            crawl(s.url, stores=store.url)
    finally:
        process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("store", ["mariadb"], indirect=True)
def test_a_body_that_the_database_cannot_take_fails_that_page_only(site, crawl, output, store):
    s = site({"/": links("/big"), "/big": answer(bytes(17 * 2**20), kind="a/b")})
    crawl(s.url, stores=[store.url, "files"])
    assert (list(store.bodies(s)), len(output.bodies())) == ([s.url], 2)
    assert "too large for" in output.records[s.url + "big"]["reason"]


def test_an_sql_row_describes_its_page(site, crawl, output):
    s = site({"/": answer("x", Set_Cookie="a=1", X_Own="1")})
    crawl(s.url, stores="sqlite:///p.db")
    [row] = sql_rows("sqlite:///p.db")
    assert row["headers"] == {"Content-Type": row["content_type"], "X-Own": "1"}
    assert (row["status"], row["sha256"]) == (200, output.records[s.url]["sha256"])


def test_a_304_costs_a_row_no_header(site, crawl):
    full = answer("x", ETag='"1"', Content_Language="fi", X_Night="1")
    same = answer(status=304, kind=None, X_Night="2")
    s = site({"/": lambda visit: same if visit.headers["If-None-Match"] else full})
    for _ in range(3):
        crawl(s.url, stores=["files", "sqlite:///p.db"])
    [row] = sql_rows("sqlite:///p.db")
    assert (row["headers"]["Content-Language"], row["headers"]["X-Night"]) == ("fi", "2")


@pytest.mark.parametrize(
    ("stores", "profile"),
    [(["files", "warc"], "server-not-modified"), (["warc"], "identical-payload-digest")],
)
def test_warc_has_each_answer_as_it_came_and_each_body_once(site, crawl, output, stores, profile):
    s = site({"/": tagged(links("/old", "/dead")), "/old": moved("/茶".encode().decode("latin-1"))})
    for _ in range(3):
        crawl(s.url, stores=stores)
    archive = b"".join(gzip.decompress(data) for data in output.files("warc").values())
    assert (archive.count(b'<a href="/old'), archive.count(profile.encode())) == (1, 2)
    assert "Location: /茶\r\n".encode() in archive
    statuses = {url.removeprefix(s.origin): status for url, status, _ in warc_records(output)}
    assert statuses == {"/robots.txt": 404, "/": 200, "/old": 302, "/dead": 404, "/%E8%8C%B6": 404}


@pytest.mark.parametrize("password", ["s3cret", "a@s3cret", "a@s3cret?#/"])
def test_a_database_that_is_not_there_is_named_without_its_password(site, crawl, password):
    with pytest.raises(CrawlError, match=r"postgresql://127\.0\.0\.1") as caught:
        crawl(site({}).url, stores=f"postgresql://me:{password}@127.0.0.1:{servers.free_port()}/db")
    assert "s3cret" not in str(caught.value)


def test_a_missing_driver_gives_the_install_command(spider, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    with pytest.raises(ConfigError, match="pip install pymysql"):
        spider("a.test", stores="mysql://h/db")


def test_warc_keeps_redirects_and_is_whole_again_after_a_kill(site, launch, command, output):
    s = site(tree(150, wait=0.01) | {"/149": moved("/")})
    process = launch(s.url, "--stores", "warc")
    wait_for(lambda: len(s.asked) > 70)
    process.kill()
    process.wait()
    [path] = output.path.glob("warc/*")
    with path.open("ab") as file:
        file.write(gzip.compress(os.urandom(999))[:500])
    assert command(s.url, "--stores", "warc")[0] == 0
    statuses = {url: status for url, status, _ in warc_records(output)}
    assert (len(statuses), statuses[s.url + "149"]) == (151, 302)


def test_a_users_store_needs_only_save_and_a_page_is_done_only_once_it_has_it(site, spider):
    s, kept = site(tree(20)), set()

    class Flaky:
        fails = True

        def save(self, page):
            if page.url.endswith("/9") and self.fails:
                Flaky.fails = False
                raise ConnectionError("gone away")
            kept.add(page.url)

    first, second = spider(s.url), spider(s.url)
    for each in (first, second):
        each.add_store(Flaky())
    with pytest.raises(CrawlError, match="gone away"):
        first.run()
    second.run()
    assert (len(kept), s.asked.count("/")) == (20, 1)


EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_hbase_example_puts_rows_to_a_double_of_the_gateway(site, crawl):
    s, gateway = site({"/": "home"}), site({"/pages/false-row-key": ""})
    crawl(s.url, sections={f"plugin:{EXAMPLES / 'hbase_store.py'}": {"url": gateway.url}})
    [put] = gateway.visits
    [row] = json.loads(put.data)["Row"]
    cells = {base64.b64decode(cell["column"]): base64.b64decode(cell["$"]) for cell in row["Cell"]}
    assert (put.method, base64.b64decode(row["key"]), cells[b"page:body"]) == (
        "PUT",
        s.url.encode(),
        b"home",
    )
