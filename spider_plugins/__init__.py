"""One feature a file, each a module with `setup(spider, options)` on the public hooks.

A plug-in is imported only when the configuration calls for it.
"""

import importlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from spider_base.plugin import Config, ConfigError, Crawl, Options
from spider_base.text import describe


def set_up(spider: Crawl) -> None:
    """Hooks run in the order of this set-up, so the log is open before any other."""
    config = spider.config
    for name, options in _features(config):
        importlib.import_module(f"spider_plugins.{name}").setup(spider, options)
    for name, options in config.named("plugin").items():
        try:
            _load(name, config.conf.parent if config.conf else Path()).setup(spider, dict(options))
        except ConfigError:
            raise
        except Exception as error:
            raise config.error(f"[plugin:{name}]", describe(error)) from error
    if config.offline_copy and "files" in config.stores:
        importlib.import_module("spider_plugins.offline.copy").setup(spider, {})


def _features(config: Config) -> Iterator[tuple[str, Options]]:
    if config.output_directory:
        yield "reports.files", {}
    if "login" in config.sections:
        yield "forms.login", config.sections["login"]
    if config.named("form"):
        yield "forms.search", {}
    if config.output_directory and config.job == "snapshot" and not config.url_table:
        yield "resume_cookies", {}
    yield "posts", {}
    if config.seeds.folders:
        yield "redirects", {}
    draws = config.render == "always" or (config.render == "auto" and config.job != "warm")
    if draws and config.job != "check":  # A check sets it up itself, as it also draws for anchors.
        yield "render.pages", {}
    if config.stores and config.has_cookies and "login" not in config.sections:
        yield "forms.expiry", {}
    if config.seeds.site_url and not config.seeds.folders:
        yield "staging", {}
    yield "duplicates.params", {}
    if config.skip_views:
        yield "duplicates.views", {}
    yield "duplicates.runaway", {}
    yield f"jobs.{config.job}", {}
    yield "detours", {}
    if config.sitemaps:
        yield "sitemaps", {}
    if config.stores:
        yield "changes.compare", {}
    if config.strategy != "bfs":
        yield "strategies", {}
    if "extract" in config.sections:
        yield "records.items", config.sections["extract"]
    if config.named("extract"):
        yield "records.extract", {}
    yield "records.files", {}
    if "markdown" in config.sections or "markdown" in config.stores:
        yield "stores.markdown", config.sections.get("markdown", {})
    for store in config.stores:
        if store == "warc":
            yield "stores.warc", {}
        elif store not in ("files", "markdown"):
            yield "stores.mongo" if store.startswith("mongodb") else "stores.sql", {"url": store}


def _load(name: str, folder: Path) -> ModuleType:
    """A file, a module beside the conf, or an installed module."""
    path = folder / name
    if str(path.parent.absolute()) not in sys.path:
        sys.path.append(str(path.parent.absolute()))
    if not name.endswith(".py"):
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(f"mini_spider_plugin_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
