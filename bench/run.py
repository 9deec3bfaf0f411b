"""Times mini_spider beside its peers, and its features beside each other.

usage: python bench/run.py [--runs N] [ROW ...]

It needs Debian's nginx-light, libnginx-mod-http-echo, wget, wget2, httrack, redis-server,
postgresql and mariadb-server. The first run fetches the manuals and the other peers into
bench/.work.
"""

import argparse
import importlib
import json
import resource
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from sites import WORK, manual, nginx
from timing import OUT, Bench, httrack, lychee, ours, peer, wget, wget2

ROWS: dict[str, Callable[[Bench], None]] = {}
SLOW_ROWS = {"million"}  # Only when named.
PIP_PEERS = "crawlberg", "Scrapling", "Crawlee", "Scrapy"  # The fastest first.
ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests"))  # The tests know how to start the database servers.


def row(function: Callable[[Bench], None]) -> Callable[[Bench], None]:
    ROWS[function.__name__] = function
    return function


def beside_peers(bench: Bench, site: str, threads: int = 16, most: int = 2) -> None:
    url = bench.urls[site]
    peers = {name: peer(name, [url], threads) for name in PIP_PEERS[:most]}
    peers |= {"wget": wget(url)} if site != "slow" else {}
    bench.compare(
        {"mini_spider": ours(url, threads=threads)} | peers | {"wget2": wget2(url, threads)}
    )


def with_seeds(bench: Bench, site: str, count: int) -> list[str]:
    port = bench.urls[site].rpartition(":")[2]
    seeds = [f"http://127.1.{n // 250}.{n % 250 + 1}:{port}" for n in range(count)]
    (WORK / "seeds.txt").write_text("\n".join(seeds))
    return seeds


@row
def postgresql(bench: Bench) -> None:
    beside_peers(bench, "postgresql", most=4)


@row
def python(bench: Bench) -> None:
    beside_peers(bench, "python", most=4)


@row
def jdk(bench: Bench) -> None:
    beside_peers(bench, "jdk")


@row
def git(bench: Bench) -> None:
    """A site that nothing was tuned on."""
    beside_peers(bench, "git")


@row
def https(bench: Bench) -> None:
    beside_peers(bench, "https")


@row
def latency64(bench: Bench) -> None:
    beside_peers(bench, "slow", 64, most=3)


@row
def latency16(bench: Bench) -> None:
    url = bench.urls["slow"]
    bench.compare({"mini_spider": ours(url), "wget2": wget2(url, 16)})


@row
def offline(bench: Bench) -> None:
    """The default snapshot, with its offline copy."""
    for site in ("postgresql", "python"):
        url = bench.urls[site]
        peers = {"wget -k -p -E": [*wget(url), "-k", "-p", "-E"], "HTTrack": httrack(url, 16)}
        bench.compare({f"mini_spider, {site}": ours(url, "--offline-copy", "yes")} | peers)


@row
def check(bench: Bench) -> None:
    """The links and anchors of a folder."""
    for site in ("postgresql", "python"):
        command = ours(str(manual(site)), "--job", "check")
        bench.compare({f"mini_spider, {site}": command, "lychee": lychee(manual(site))})


@row
def drawn(bench: Bench) -> None:
    """Pages that scripts draw, in each browser; and what render = auto costs elsewhere."""
    log, url = WORK / "app.log", bench.urls["app100"]
    for path in filter(None, map(shutil.which, ("chromium-headless-shell", "chromium"))):
        crawlee = {"Crawlee": ["env", f"BROWSER={path}", *peer("browser", [url], 16)]}
        command = ours(url, "--browser", path, "--render", "auto")
        bench.compare({Path(path).name: command} | crawlee)
        for name, each in (("mini_spider", command), *crawlee.items()):
            log.write_text("")
            bench.run(each)
            right = sum(b"<h1>Drawn page" in file.read_bytes() for file in OUT.rglob("*.html"))
            print(f"  {name}: {right} pages right, {len(log.read_text().splitlines())} requests")
    apps = {f"{n:,} pages": ours(bench.urls[f"app{n}"], "--render", "auto") for n in (100, 1000)}
    bench.compare(apps, runs=1)
    for site in ("python", "jdk"):
        modes = "never", "auto"
        bench.compare({f"{site}, {m}": ours(bench.urls[site], "--render", m) for m in modes})


@row
def markdown(bench: Bench) -> None:
    """Files and Markdown. crawlberg makes Markdown of every page too."""
    url = bench.urls["python"]
    command = ours(url, "--stores", "files", "--stores", "markdown")
    bench.compare({"mini_spider": command, "crawlberg": peer("crawlberg", [url], 16)})


@row
def paced(bench: Bench) -> None:
    """40 hosts of 20 pages, 0.25 s apart. With robots.txt, the pauses alone take 5 s."""
    seeds = with_seeds(bench, "hosts20", 40)
    paced = ours(*seeds, "--crawl-interval", "0.25", threads=8)
    without = [*paced, "--obey-robots", "no"]
    bench.compare(
        {"mini_spider": paced, "no robots.txt": without, "Scrapy": peer("Scrapy", seeds, 8, 0.25)}
    )


@row
def limited(bench: Bench) -> None:
    """300 pages behind nginx's limit_req at 5 a second, with the default pace and threads."""
    for status in (503, 429):
        (log := WORK / f"{status}.log").write_text("")
        options = "--crawl-interval", "0.1", "--max-pages", "300"
        bench.compare(
            {f"refusing with {status}": ours(bench.urls[f"limit{status}"], *options, threads=8)},
            runs=1,
        )
        statuses = [line.split('"')[2].split()[0] for line in log.read_text().splitlines()]
        refused = statuses.count(str(status))
        least = (len(statuses) - refused - 1) / 5
        print(f"  {refused} of {len(statuses)} requests refused; {least:.1f} s at the least")


@row
def hosts(bench: Bench) -> None:
    """111,111 pages on one host, and 100,000 on 10,000 hosts, with at most 1,024 open files."""
    with_seeds(bench, "hosts10", 10_000)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    many = ours("--url-list-file", str(WORK / "seeds.txt"))
    bench.compare({"one host": ours(bench.urls["tree5"]), "10,000 hosts": many}, runs=1)
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@row
def million(bench: Bench) -> None:
    """1,111,111 pages in two runs, the first of them killed shortly before its end."""
    command = ours(bench.urls["tree6"])
    bench.compare({"111,111 pages": ours(bench.urls["tree5"])}, runs=1)
    bench.kill_and_resume(command, last_page="p/899999.html")


@row
def features(bench: Bench) -> None:
    for site in ("postgresql", "python"):
        url = bench.urls[site]
        (WORK / "extract.conf").write_text("[spider]\n[extract]\ntitle = title\nheads = h2, h3")
        (WORK / "records.conf").write_text("[spider]\n[extract:a]\ntitle = h1\nheads[] = h2, h3")
        script = f"""from mini_spider import Spider
for page in Spider({url!r}, output_directory=".", external="none", thread_count=16,
                   crawl_interval=0, offline_copy=False, render="never").pages(): page.url"""
        bench.compare(
            {
                f"snapshot of {site}": ours(url),
                "check": ours(url, "--job", "check"),
                "warm": ours(url, "--job", "warm", "--host-threads", "all"),
                "pages()": [sys.executable, "-c", script],
                "[extract]": ours(url, "-c", str(WORK / "extract.conf")),
                "[extract:NAME]": ours(url, "-c", str(WORK / "records.conf")),
                "warc": ours(url, "--stores", "warc"),
                "dfs": ours(url, "--strategy", "dfs"),
                "offline copy": ours(url, "--offline-copy", "yes"),
            }
        )


@row
def refresh(bench: Bench) -> None:
    command = ours(bench.urls["jdk"])
    bench.compare({"first crawl of jdk": command, "refresh": command}, keep=["refresh"])


@row
def stores(bench: Bench) -> None:
    servers = importlib.import_module("servers")

    with servers.Postgres() as postgres, servers.MariaDB() as mariadb:
        urls = {"SQLite": "sqlite:///p.db", "PostgreSQL": postgres.url, "MariaDB": mariadb.url}
        for site in ("postgresql", "jdk"):
            commands = {name: ours(bench.urls[site], "--stores", url) for name, url in urls.items()}
            bench.compare({f"files of {site}": ours(bench.urls[site])} | commands)


@row
def cluster(bench: Bench) -> None:
    import redis

    servers = importlib.import_module("servers")

    with servers.Redis() as server:
        client = redis.Redis.from_url(server.url)
        for site, threads, count in (
            ("slow", 4, 4),
            ("slow", 2, 4),
            ("jdk", 16, 2),
            ("tree4", 16, 2),
        ):
            alone = ours(bench.urls[site], threads=threads)
            shared = [*alone, "--url-table", server.url]
            name = f"{count} workers"

            def clear() -> None:
                client.flushall()
                client.config_resetstat()

            commands = {f"one process, {site}, {threads} threads": alone, name: shared}
            bench.compare(commands, copies={name: count}, before=clear)
            urls = len((OUT / "pages.jsonl").read_bytes().splitlines())
            micro = client.info("commandstats")["cmdstat_evalsha"]["usec"]
            size = client.info("memory")["used_memory"]
            print(f"  Redis, per URL of {urls:,}: {micro / urls:.0f} µs, {size / urls:,.0f} bytes")


@row
def focused(bench: Bench) -> None:
    """Of 60 pages of the PostgreSQL manual, those that use the topic's word ten times or more."""
    for topic in ("replication", "trigger", "privilege", "vacuum"):
        shares = []
        for strategy in ("bfs", "focused"):
            options = "--strategy", strategy, "--topic", topic, "--max-pages", "60"
            bench.run(ours(bench.urls["postgresql"], *options, threads=1))
            records = map(json.loads, (OUT / "pages.jsonl").read_bytes().splitlines())
            pages = [
                (OUT / r["path"]).read_bytes()
                for r in records
                if (r["path"] or "").endswith("html")
            ]
            shares.append(
                sum(page.lower().count(topic.encode()) >= 10 for page in pages) / len(pages)
            )
        print(f"  {topic:24} breadth-first {shares[0]:.0%}, focused {shares[1]:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("rows", nargs="*", help=" ".join(ROWS))
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with nginx() as urls:
        bench = Bench(urls, options.runs)
        for name in options.rows or [name for name in ROWS if name not in SLOW_ROWS]:
            print(f"{name}: {ROWS[name].__doc__ or ''}", flush=True)
            ROWS[name](bench)


if __name__ == "__main__":
    main()
