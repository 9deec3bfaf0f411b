"""spider.conf, flags and urls.txt -> one frozen Config, or an error that names the cause."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spider_base.config import readers as read
from spider_base.config.conf_file import bare_value, expand, has_variable, read_sections
from spider_base.config.seed_list import read_seeds
from spider_base.config.seeds import seeds_from
from spider_base.config.settings import JOBS, SETTINGS, Config, Sections, config_error
from spider_base.errors import ConfigError
from spider_base.fetch.site_url import place
from spider_base.text import STANDARD_INPUT, sure_of
from spider_base.urls import host_of, resolve

CREDENTIAL = re.compile("(?i)auth|cookie|token|key|secret|pass(?!age)|session|signature|jwt|bearer")
_CLASSIC = "url_list_file output_directory max_depth crawl_timeout target_url thread_count"
ACTIONS = "logout log-out logoff signout sign-out delete remove destroy unsubscribe _wpnonce"
# configparser takes an indented line for more of the value above. format=rss may be a list's item.
_INDENTED_KEY = re.compile(rf"(?i)\n({'|'.join(SETTINGS)})(\s+=|:\s|(?<!format)(?<!topic)=)")
_INDENTED = "a key below it is indented by mistake, which makes it a part of this value"

_SECTIONS = [
    "headers",
    "headers:",
    "login",
    "form:",
    "variant:",
    "extract",
    "extract:",
    "markdown",
    "plugin:",
]


def load_config(
    conf: Path | None = None,
    seeds: Iterable[str | Path] | None = None,
    settings: Mapping[str, Any] | None = None,
    sections: Sections | None = None,
    *,
    needs_folder: bool = True,
) -> Config:
    """`seeds`, `settings` and `sections` override the conf, with paths from the current folder.

    Without `needs_folder`, there is an output folder only if a setting asks for files.
    """
    written = read_sections(conf) if conf else {"spider": {}}
    if "spider" not in written:
        raise ConfigError(f"{conf} has no [spider] section")
    base = conf.parent if conf else Path()
    given = _read_keys(written.pop("spider"), conf, base, lambda text: expand(bare_value(text)))
    given |= _read_keys(settings or {}, None, Path(), _as_text)

    others = _read_sections(written, conf, expand) | _read_sections(sections or {}, None, str)
    secret = _secret_headers(written) | _secret_headers(sections or {})
    defaults = {name: each.default for name, each in SETTINGS.items()}
    defaults |= JOBS[given.get("job", "snapshot")]
    values = {name: _anchor(SETTINGS[name].read(text), base) for name, text in defaults.items()}
    if not needs_folder and "output_directory" not in given:
        values["stores"] = ()
        if not {"files", "warc", "markdown"} & set(given.get("stores", ())):
            values["output_directory"] = None
    values |= given

    if seeds is not None:
        found = seeds_from(seeds)
    elif (
        (listed := values["url_list_file"]) == STANDARD_INPUT
        or listed.is_file()
        or listed.is_fifo()
    ):
        found = read_seeds(listed)
    else:
        raise config_error(conf, "url_list_file", f"there is no file {values['url_list_file']}")
    credentials = secret or found.passwords or values["cookies_file"] or "login" in others
    if credentials and "action_links" not in given:
        values["action_links"] += tuple(ACTIONS.split())
    config = Config(**values, seeds=found, sections=others, secret_headers=secret, conf=conf)
    _check_together(config)
    with _blame(conf, "site_url"):
        place(found, config.site_url, config.output_directory, is_check=config.job == "check")
    return config


@contextmanager
def _blame(conf: Path | None, place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise config_error(conf, place, error) from None


def _read_keys(
    keys: Mapping[str, Any], conf: Path | None, base: Path, text_of: Callable[[Any], str]
) -> dict[str, Any]:
    values = {}
    for key, value in keys.items():
        name = re.sub(r"[-\s]+", "_", key.lower())
        with _blame(conf, key):
            if name not in SETTINGS:
                raise ValueError("unknown setting" + read.suggestion(name, SETTINGS))
            if name in values:
                raise ValueError("is set twice")
            if conf and _INDENTED_KEY.search(value):
                raise ValueError(_INDENTED)
            # Nothing at all means the default, but an empty list is a list.
            if (text := text_of(value).strip()) or isinstance(value, list | tuple | set):
                values[name] = _anchor(SETTINGS[name].read(text), base)
    return values


def _as_text(value: object) -> str:
    """Flags and keyword arguments pass the same checks as a conf's text."""
    if isinstance(value, re.Pattern):
        flags = "".join(letter for letter in "isx" if value.flags & getattr(re, letter.upper()))
        return f"(?{flags}){value.pattern}" if flags else str(value.pattern)
    if isinstance(value, list | tuple | set):
        return "\n".join(map(str, value))
    return "" if value is None else str(value)


def _anchor(value: Any, base: Path) -> Any:
    """Make the relative paths in a value start at `base`."""
    if isinstance(value, Path):
        return value if value == STANDARD_INPUT else base / value
    if isinstance(value, tuple):
        sqlite = re.compile(r"^(sqlite:///)(.+)")
        return tuple(sqlite.sub(lambda match: f"{match[1]}{base / match[2]}", v) for v in value)
    return value


def _read_sections(
    sections: Sections, conf: Path | None, fill: Callable[[str], str]
) -> dict[str, Mapping[str, str]]:
    filled: dict[str, Mapping[str, str]] = {}
    for title, keys in sections.items():
        kind, colon, name = title.partition(":")
        if kind + colon not in _SECTIONS or (colon and not name):
            known = [each + "NAME" * each.endswith(":") for each in ("spider", *_SECTIONS)]
            raise config_error(conf, f"[{title}]", "unknown section" + _advice(title, known))
        filled[title] = values = {}
        for key, value in keys.items():
            with _blame(conf, f"[{title}] {key}"):
                values[key] = fill(_as_text(value))
                sure_of(title + key)
                if kind in ("login", "form") and re.search(r"(?i)\nfield\..*=", values[key]):
                    raise ValueError(_INDENTED)
                if kind in ("headers", "variant"):
                    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", key, re.ASCII):
                        raise ValueError("not a header name")
                    read.line(values[key])
    return filled


def _advice(title: str, known: list[str]) -> str:
    kind, _, name = title.partition(" ")
    is_named = name and kind + ":" in _SECTIONS
    return f"; did you mean {kind}:{name}?" if is_named else read.suggestion(title, known)


def _secret_headers(sections: Sections) -> frozenset[str]:
    return frozenset(
        key.lower()
        for title, keys in sections.items()
        for key, text in keys.items()
        if title.startswith(("headers", "variant"))
        and (CREDENTIAL.search(key) or has_variable(str(text)))
    )


def _check_together(config: Config) -> None:
    if not config.seeds.urls:
        raise ConfigError("no seed is given")
    if config.strategy == "focused" and not config.topic:
        raise config.error("topic", "strategy = focused needs the words to look for")
    if config.format in ("github", "junit") and config.job != "check":
        raise config.error("format", f"{config.format} goes with job = check")
    if config.update_baseline and not (config.baseline and config.job == "check"):
        raise config.error("update_baseline", "it goes with job = check and baseline = FILE")
    if config.output_directory and config.output_directory.is_file():
        raise config.error("output_directory", f"{config.output_directory} is a file")
    if (
        config.output_directory
        and config.output_directory.resolve() in config.seeds.folders.values()
    ):
        raise config.error("output_directory", "it is the seed's own folder; choose another")
    for host in config.named("headers"):
        if "/" in host or not resolve(f"http://{host}/"):
            raise config.error(f"[headers:{host}]", "expected a host name, such as example.com")
    for key in config.sections.get("headers", {}):
        if key.lower() in config.secret_headers:
            hosts = {host_of(url).removeprefix("www.") for url in config.seeds.urls}
            parent = min(hosts, key=len)
            if any(host != parent and not host.endswith("." + parent) for host in hosts):
                cause = "this credential would go to every seed's host; move it to [headers:HOST]"
                raise config.error(f"[headers] {key}", cause)


def starter_conf() -> str:
    """A conf with the usual keys set. The rest are comments, so that a job's defaults hold."""
    text = "[spider]\n"
    for name, each in SETTINGS.items():
        text += f"\n; {each.help}\n"
        fixed = name in _CLASSIC.split()
        text += f"{'' if fixed else '; '}{name} = {each.default}".rstrip() + "\n"
    return text
