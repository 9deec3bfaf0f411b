"""The crawl's Fetcher. It makes requests, paces them, and hands each to HTTP or to its folder.

Secrets are set for each origin, so that none goes where a link or a redirect may lead.
"""

import threading
import time
from dataclasses import replace
from functools import lru_cache

from requests.structures import CaseInsensitiveDict

from spider_base.config.seeds import basic
from spider_base.config.settings import Config
from spider_base.fetch.codings import ACCEPT_ENCODING
from spider_base.fetch.folders import FolderFetcher, StaticSite
from spider_base.fetch.http import HttpFetcher
from spider_base.messages import PERMANENT, Request, Response
from spider_base.payload import Payload
from spider_base.urls import host_of, netloc_of, origin_of, resolve, twins_of
from spider_base.values import Task


class Client:
    """Shared by all threads."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._seeds = seeds = config.seeds
        self._seed_origins = set(map(origin_of, seeds.urls)) - set(map(origin_of, seeds.folders))
        self.http = HttpFetcher(config)
        self._folders = {
            base: FolderFetcher(StaticSite(path, config.output_directory), base)
            for base, path in seeds.folders.items()
        }
        self._host_headers = {_netloc(host): own for host, own in config.named("headers").items()}
        passwords = config.seeds.passwords
        self._passwords = {
            twin: passwords[origin] for origin in reversed(passwords) for twin in twins_of(origin)
        } | passwords
        self._headers_for = lru_cache(maxsize=1024)(self._collect_headers)
        self._last_sent: dict[str, float] = {}
        self._lock = threading.Lock()

    def trusts(self, url: str) -> bool:
        """Whether the URL is on a seed's host as typed, or on its www. or https twin."""
        return self._is_seeds(origin_of(url)) and not self._seeds.leaves_server(url)

    def _is_seeds(self, origin: str) -> bool:
        seeds = twins_of(f"http:{origin.partition(':')[2]}/") & self._seed_origins
        return any(origin in twins_of(seed) for seed in seeds)

    def _collect_headers(self, origin: str, server: str | None) -> CaseInsensitiveDict[str]:
        """`server` is the origin that answers in the other's place."""
        netloc = netloc_of(origin)
        headers = CaseInsensitiveDict({"Host": netloc, "User-Agent": self._config.user_agent})
        headers.update({"Accept": "*/*", "Accept-Encoding": ACCEPT_ENCODING})
        if password := self._passwords.get(server or origin):
            headers["Authorization"] = basic(password)
        is_seeds = self._is_seeds(origin)
        if is_seeds and (server or not self._seeds.site_url):
            headers.update(self._config.sections.get("headers", {}))
        if is_seeds or origin.startswith("https") or not self._is_seeds(f"https://{netloc}"):
            headers.update(self._named_headers(origin))  # Never down to plain http.
        if server:
            headers.update(self._named_headers(server))
            headers.setdefault("X-Forwarded-Proto", origin.partition(":")[0])  # As a balancer does.
        return headers

    def _named_headers(self, origin: str) -> dict[str, str]:
        netloc, host, named = netloc_of(origin), host_of(origin), self._host_headers
        with_port = netloc if netloc != host else f"{host}:{443 if 'https:' in origin else 80}"
        return {**named.get(host, {}), **named.get(with_port, {})}

    def request(self, task: Task) -> Request:
        origin, home = origin_of(task.url), self._seeds.home_of(task.url)
        server = origin_of(home.server) if home and home.server else None
        headers = self._headers_for(origin, server).copy()
        if (source := task.referrer) and "referer" not in headers:  # As browsers tell it.
            if origin_of(source) == origin:
                headers["Referer"] = source.partition("#")[0][:4096]
            elif origin.startswith("https") or not source.startswith("https"):
                headers["Referer"] = origin_of(source) + "/"
        request = Request(task, headers, interval=self._config.crawl_interval)
        if task.payload and (payload := Payload.unpack(task.payload)).method != "GET":
            request.method, request.data = payload.method, payload.data(self._config.secrets())
            request.retry = payload.retry or None
            headers.update({"Content-Type": payload.content_type} if payload.content_type else {})
            headers.setdefault("Origin", origin_of(source or task.url))
        return request

    def file_for(self, url: str) -> str | None:
        home = self._seeds.home_of(url)
        return self._folders[home.base].file_for(url) if home and home.folder else None

    def send(self, request: Request) -> Response:
        if (home := self._seeds.home_of(request.url)) and home.folder:
            return self._folders[home.base].send(request)
        if self._folders and self._seeds.leaves_base(request.url):
            request.interval = self._config.crawl_interval  # The table takes it for the folder.
        jar, own_cookie = self.http.cookies, request.headers.get("Cookie")
        response = self._send(request)
        if not (jar and jar.choices and jar.choices.any and request.method == "GET"):
            return response
        gate = response.location if response.status not in PERMANENT else None
        if not (gate and (task := jar.choices.trial(request.task, gate))):
            return response
        response.close()
        again = replace(request, task=task, headers=request.headers.copy())
        again.headers.pop("Cookie", None)
        again.headers.update({"Cookie": own_cookie} if own_cookie else {})
        answer = self._send(again)
        if answer.location:
            answer.close()
            jar.choices.was_in_vain(gate)
            return replace(response, chunks=iter(()))
        for cookie in jar.choices.along(task):
            jar.add(cookie)
        return answer

    def _send(self, request: Request) -> Response:
        if request.interval:
            self._keep_pace(host_of(request.url), request.interval)
        return self.http.send(request)

    def _keep_pace(self, host: str, interval: float) -> None:
        """The table paces tasks. This catches those that a hook held up, and plug-ins' requests."""
        with self._lock:
            now = time.monotonic()
            start = self._last_sent[host] = max(now, self._last_sent.get(host, -1e9) + interval)
        if start > now:
            self.http.aborted.wait(start - now)


def _netloc(host: str) -> str:
    """The HOST or HOST:PORT of a conf's section, as URLs spell it."""
    port = host.rpartition("]")[2].partition(":")[2]
    name = host_of(resolve(f"http://{host}/") or "")
    return f"{name}:{port}" if port else name
