"""The Python peers, doing a snapshot's work: fetch each page, follow its links, write it to disk.

usage: peers.py crawlee|browser|scrapy|scrapling|crawlberg THREADS PAUSE SEED...
"""

import asyncio
import hashlib
import os
import sys
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit


def save(url: str, body: bytes) -> None:
    Path(hashlib.sha1(url.encode()).hexdigest() + ".html").write_bytes(body)


async def with_crawlee(seeds: list[str], threads: int) -> None:
    from crawlee import ConcurrencySettings
    from crawlee.crawlers import ParselCrawler
    from crawlee.http_clients import ImpitHttpClient
    from crawlee.storage_clients import MemoryStorageClient

    crawler = ParselCrawler(
        storage_client=MemoryStorageClient(),
        http_client=ImpitHttpClient(verify=False),  # It cannot be given the test certificate.
        concurrency_settings=ConcurrencySettings(
            min_concurrency=threads, desired_concurrency=threads, max_concurrency=threads
        ),
        max_request_retries=0,
        configure_logging=False,
    )

    async def handle(context: Any) -> None:
        save(context.request.url, await context.http_response.read())
        await context.enqueue_links(strategy="same-origin")

    crawler.router.default_handler(handle)
    await crawler.run(seeds)


async def with_crawlees_browser(seeds: list[str], threads: int) -> None:
    """Crawlee's PlaywrightCrawler, which waits for a quiet network as it cannot know the site."""
    from crawlee import ConcurrencySettings
    from crawlee.crawlers import PlaywrightCrawler
    from crawlee.storage_clients import MemoryStorageClient

    crawler = PlaywrightCrawler(
        storage_client=MemoryStorageClient(),
        browser_launch_options={
            "executable_path": os.environ["BROWSER"],
            "chromium_sandbox": False,
        },
        fingerprint_generator=None,
        concurrency_settings=ConcurrencySettings(
            min_concurrency=threads, desired_concurrency=threads, max_concurrency=threads
        ),
        max_request_retries=0,
        configure_logging=False,
    )

    async def handle(context: Any) -> None:
        await context.page.wait_for_load_state("networkidle")
        save(context.request.url, (await context.page.content()).encode())
        await context.enqueue_links(strategy="same-origin")

    crawler.router.default_handler(handle)
    await crawler.run(seeds)


def with_scrapy(seeds: list[str], threads: int, pause: float) -> None:
    import scrapy
    from scrapy.crawler import CrawlerProcess
    from scrapy.linkextractors import LinkExtractor

    extractor = LinkExtractor(allow_domains=[urlsplit(seed).netloc for seed in seeds])

    def parse(_: object, response: Any) -> Iterator[Any]:
        save(response.url, response.body)
        if isinstance(response, scrapy.http.HtmlResponse):
            yield from (scrapy.Request(link.url) for link in extractor.extract_links(response))

    settings = {
        "LOG_ENABLED": False,
        "TELNETCONSOLE_ENABLED": False,
        "CONCURRENT_REQUESTS": max(threads, len(seeds)),
        "CONCURRENT_REQUESTS_PER_DOMAIN": threads,
        "DOWNLOAD_DELAY": pause,
        "RANDOMIZE_DOWNLOAD_DELAY": False,
    }
    process = CrawlerProcess(settings)
    process.crawl(
        type("Site", (scrapy.Spider,), {"name": "site", "start_urls": seeds, "parse": parse})
    )
    process.start()


def with_scrapling(seeds: list[str], threads: int) -> None:
    import logging

    from scrapling.fetchers import FetcherSession
    from scrapling.spiders import LinkExtractor, Spider

    origin = "/".join(seeds[0].split("/")[:3])
    extractor = LinkExtractor(allow=f"^{origin}/")

    async def parse(_: object, response: Any) -> AsyncIterator[Any]:
        save(response.url, response.body)
        for url in extractor.extract(response):
            yield response.follow(url)

    def configure_sessions(_: object, manager: Any) -> None:
        manager.add("default", FetcherSession(verify=False))

    members = {"name": "site", "start_urls": seeds, "concurrent_requests": threads}
    members |= {"logging_level": logging.ERROR, "parse": parse}
    type("Site", (Spider,), members | {"configure_sessions": configure_sessions})().start()


async def with_crawlberg(seed: str, threads: int) -> None:
    import crawlberg

    config = crawlberg.CrawlConfig(
        max_depth=100,
        max_concurrent=threads,
        stay_on_domain=True,
        rate_limit_ms=0,
        download_documents=False,
        ssrf_deny_private_explicit=False,  # The sites are on loopback.
        danger_accept_invalid_certs=True,
    )
    for page in (await crawlberg.crawl(crawlberg.create_engine(config), seed)).pages:
        save(page.url, page.html.encode())


if __name__ == "__main__":
    peer, threads, pause, *seeds = sys.argv[1:]
    if peer == "crawlee":
        asyncio.run(with_crawlee(seeds, int(threads)))
    elif peer == "browser":
        asyncio.run(with_crawlees_browser(seeds, int(threads)))
    elif peer == "crawlberg":
        asyncio.run(with_crawlberg(seeds[0], int(threads)))
    elif peer == "scrapling":
        with_scrapling(seeds, int(threads))
    else:
        with_scrapy(seeds, int(threads), float(pause))
