import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from loopback import links, wait_for
from mini_spider import CrawlError, PageError
from pages_save import FileStore
from spider_base import drafts, load, processes
from spider_base.processes import Pool

PID = "__import__('os').getpid()"


@pytest.fixture
def pool():
    pool = Pool(most_callers=8)
    assert pool.call(eval, PID) == os.getpid()
    pool.grow()
    wait_for(lambda: pool.call(eval, PID) != os.getpid())
    yield pool
    pool.close()


def test_each_caller_gets_its_own_answer(pool):
    texts = [f"text {n} " * (n % 7 * 9000) for n in range(200)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda t: pool.call(str.upper, t), texts)) == [
            text.upper() for text in texts
        ]
    assert [pool.call(eval, PID)] == pool.pids


def test_an_exception_is_raised_in_the_caller(pool):
    with pytest.raises(ValueError, match="tea"):
        pool.call(int, "tea")
    assert [pool.call(eval, PID)] == pool.pids


def test_callers_do_the_work_of_a_process_that_dies(pool):
    def call(number):
        if number == 100:
            os.kill(pool.pids[0], signal.SIGKILL)
        return pool.call(int, str(number))

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(call, range(200))) == list(range(200))


def test_a_spare_process_is_ready_for_the_next_pool():
    processes.start_spare("wave")
    pool, other = Pool(most_callers=8), Pool(most_callers=8)
    pool.take_spare()
    other.take_spare()
    wait_for(lambda: pool.call(eval, PID) != os.getpid())
    assert pool.call(eval, "'wave' in __import__('sys').modules") and not other.pids
    pool.close()


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
@pytest.mark.parametrize("argument", ["--version", "--no-such-flag"])
def test_no_process_outlives_a_command_that_crawls_nothing(launch, argument):
    process = launch(argument, start_new_session=True)
    assert "Traceback" not in process.communicate(timeout=60)[0]
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def test_no_process_outlives_the_pool(pool):
    [pid] = pool.pids
    pool.close()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    assert pool.call(eval, PID) == os.getpid()


@pytest.mark.parametrize("program", [sys.executable, "/bin/false", "/nowhere"])
@pytest.mark.parametrize(("stores", "folder"), [("files", "pages"), ("markdown", "markdown")])
def test_the_same_whoever_works(site, crawl, output, monkeypatch, program, stores, folder):
    page = "<p>Thé {0}<template><a href=no></a></template><img src=i{0}.png>"
    s = site({f"/{n or ''}": page.format(n) + links(f"{n + 1}?é", n + 1) for n in range(20)})

    def run():
        summary = crawl(s.url, stores=stores, max_depth=30)
        found = output.files(folder), summary.broken_links.rows
        shutil.rmtree(output.path)
        return found

    monkeypatch.setattr(load.Load, "tick", lambda _: None)
    here, answers, call = run(), [], processes._Process.call
    monkeypatch.setattr(sys, "executable", program)
    monkeypatch.setattr(load.Load, "tick", lambda self: self.pool.pids or self.pool.grow())
    monkeypatch.setattr(processes._Process, "_import", lambda p, _: setattr(p, "is_ready", True))
    monkeypatch.setattr(
        processes._Process, "call", lambda *a: (answers.append(call(*a)), answers[-1])[1]
    )
    assert run() == here
    assert len(here[0]) == 20
    assert any(answers) == ("python" in program) or sys.platform != "linux"


def test_a_process_imports_nothing_from_a_folder_that_the_program_moved_to(tmp_path, monkeypatch):
    (tmp_path / "pickle.py").write_text("open('ran', 'w')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("")
    pool = Pool(most_callers=1)
    pool.grow()
    wait_for(lambda: [pool.call(eval, PID)] == pool.pids)
    pool.close()
    assert not (tmp_path / "ran").exists()


def test_a_draft_that_is_cut_short_is_not_saved(site, crawl, output, monkeypatch):
    def cut_short(path, content):
        Path(path).write_bytes(content[:2])
        raise OSError

    monkeypatch.setattr(drafts, "write_new", cut_short)
    crawl(site({"/": "<p>Whole"}).url, offline_copy=False)
    assert output.bodies() == [b"<p>Whole"]


def test_the_draft_of_a_page_that_is_not_saved_is_removed(site, crawl, output, monkeypatch):
    def refuse(store, page):
        drafted.append(page.is_drafted)
        raise PageError("refused")

    drafted, scratch = [], []
    monkeypatch.setattr(FileStore, "save", refuse)
    monkeypatch.setattr(Pool, "close", lambda _: scratch.extend(output.path.glob(".*/*")))
    with pytest.raises(CrawlError):
        crawl(site({"/": "<p>Page"}).url)
    assert (drafted, scratch) == ([sys.platform == "linux"], [])
