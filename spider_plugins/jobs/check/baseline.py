"""baseline: a file of broken links that are known, and so do not fail the check."""

import re
from collections.abc import Collection
from pathlib import Path
from urllib.parse import quote, unquote

from spider_base.plugin import ConfigError, Crawl, CrawlError, Outcome, Summary
from spider_base.text import counted, printable, read_lines
from spider_base.urls import resolve

_HEADING = "# Broken links that are known. mini-spider --update-baseline writes this file."


def _written(url: str) -> str:
    """Without what would end an entry."""
    return re.sub(r'[\s"]', lambda mark: quote(mark[0]), printable(url).strip())


class Baseline:
    def __init__(self, spider: Crawl, path: Path) -> None:
        self._spider, self._path, config = spider, path, spider.config
        self._first_seed = next(iter(config.seeds.urls))
        if not (path.exists() or config.update_baseline):
            raise config.error("baseline", f"there is no file {path}; --update-baseline writes it")
        try:
            self._lines = read_lines(path) if path.exists() else [_HEADING]
        except ConfigError as error:
            raise config.error("baseline", error) from None
        self._known = set(map(self._key_of_line, self._lines)) - {None}

    def _key(self, entry: str) -> tuple[str, str]:
        """The same for each way to write a URL."""
        address, _, fragment = entry.partition("#")
        return resolve(address, self._first_seed) or unquote(address).strip(), unquote(
            fragment
        ).strip()

    def _key_of_line(self, line: str) -> tuple[str, str] | None:
        entry = re.split(r"\t|\s#", line.strip(), maxsplit=1)[0].strip('" ')
        return self._key(entry) if re.match(r"(?i)https?:|/", entry) else None

    def has(self, url: str) -> bool:
        return self._spider.config.update_baseline or self._key(url) in self._known

    def conclude(self, summary: Summary, broken: Collection[str]) -> None:
        now = {self._key(url): url for url in sorted(broken)}
        lines = {line: key for line in self._lines if (key := self._key_of_line(line))}
        mended = [
            line
            for line, key in lines.items()
            if key not in now and not summary.ended_by and self._is_mended(key[0])
        ]
        is_update = self._spider.config.update_baseline
        title = f"Mended, and {'taken out of' if is_update else 'still in'} {self._path}"
        table = summary.table(title, "URL", "Change", printed=True, problem=not is_update)
        for line in mended:
            table.add(line.strip(), "mended")
        if is_update:
            new = [_written(url) for key, url in now.items() if key not in self._known]
            gone = set(mended)
            kept = "\n".join(line for line in self._lines if line not in gone).rstrip()
            self._write("\n".join([kept, *new]).lstrip() + "\n")
            summary.remarks.append(
                f"Wrote {self._path}: {counted(len(new), 'link')} added, {len(mended):,} taken out."
            )

    def _is_mended(self, url: str) -> bool:
        """It works, or nothing links to it any more. One that was not looked at may not be."""
        return not (end := self._spider.results.final(url)) or end.outcome is Outcome.OK

    def _write(self, text: str) -> None:
        draft = self._path.with_name(self._path.name + ".new")
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(text, "utf-8")
            draft.replace(self._path)
        except OSError as error:
            raise CrawlError(f"cannot write {self._path}: {error.strerror}") from None
