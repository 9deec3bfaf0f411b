"""items/NAME.jsonl and .csv, from the records that pages have emitted.

Records are added as they are found. When a run ends, and when a killed one is taken up, the files
are written anew from the results, so that each record is there once. A refresh leaves the last
crawl's files whole until it ends.
"""

import csv
import json
import re
import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import IO, Any

from spider_base.plugin import RECORDS, Crawl, Mode, Options, Outcome, Result, Summary
from spider_base.text import no_formula
from spider_plugins.records.kept import has_gaps, noted

_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f]")


def records_of(result: Result) -> dict[str, list[str]]:
    """By name, as lines of JSON."""
    has_any = RECORDS in (result.packed_notes or "") and result.outcome is not Outcome.SKIPPED
    return dict(result.notes.get(RECORDS, {})) if has_any else {}


def setup(spider: Crawl, options: Options) -> None:
    files = _Files(spider)
    spider.on_start(files.start)
    spider.on_result(files.add)
    spider.on_review(lambda _: files.closing.close())
    spider.on_finish(files.finish)
    spider.on_close(lambda _: files.closing.close())


class _Files:
    def __init__(self, spider: Crawl) -> None:
        self._spider, self._lock = spider, threading.Lock()
        self._names: dict[str, str] = {}  # Of the files written, each with its settings' digest.
        self._columns: dict[str, dict[str, None]] = {}  # Of those that are being added to.
        self._is_refresh = self._has_told = False
        self._open: dict[str, list[IO[str]]] = {}
        self.closing = ExitStack()

    def start(self, spider: Crawl) -> None:
        self._names = spider.recall("records") or {}
        if spider.mode is not Mode.RESUME:
            spider.remember({"records are whole": bool(self._names)})
        self._is_refresh = bool(spider.recall("records are whole"))
        if spider.mode is Mode.RESUME and self._names and not self._is_refresh:
            self._write(Summary())

    def add(self, result: Result) -> None:
        spider = self._spider
        for name, lines in records_of(result).items():
            with self._lock, spider.output.writing():
                if not spider.config.output_directory:
                    self._refuse()
                elif name not in self._columns or not self._is_refresh:
                    with suppress(PermissionError):  # It is open in a spreadsheet. See `finish`.
                        self._append(name, lines)

    def _refuse(self) -> None:
        if not self._has_told:
            self._has_told = True
            raise ValueError("records go to the output_directory, and this crawl has none")

    def _append(self, name: str, lines: list[str]) -> None:
        spider = self._spider
        if name not in self._columns:
            self._names[name] = spider.config.digest()
            spider.remember({"records": self._names})
        records, is_new = list(map(json.loads, lines)), name not in self._columns
        self._columns.setdefault(name, dict.fromkeys(key for each in records for key in each))
        if self._is_refresh:
            return
        if name not in self._open:
            (folder := spider.output.path / "items").mkdir(exist_ok=True)
            is_new &= not (spider.mode is Mode.JOIN and (folder / f"{name}.csv").exists())
            for end in ("jsonl", "csv") if is_new else ():
                (folder / f"{name}.{end}").unlink(missing_ok=True)
            self._open[name] = [
                self.closing.enter_context(
                    open(folder / f"{name}.{end}", "a", -1, code, "replace", "")  # noqa: SIM115
                )
                for end, code in (("jsonl", "utf-8"), ("csv", "utf-8-sig"))
            ]
        file, sheet = self._open[name]
        file.writelines(lines)
        _write_rows(sheet, self._columns[name], records, has_header=is_new)
        file.flush()
        sheet.flush()

    def finish(self, summary: Summary) -> None:
        spider = self._spider
        may_have_any = self._names or spider.config.named("extract") or spider.config.url_table
        if spider.config.output_directory and may_have_any and (counts := self._write(summary)):
            summary.figures["records"] = f"{counts.total():,}"
            before = spider.recall("record counts") or {}
            spider.remember({"record counts": before | counts})
            told = (_describe(name, n, before.get(name, 0)) for name, n in sorted(counts.items()))
            summary.remarks.append(f"The records are in {', '.join(told)}.")
        if "records" in summary.figures or "items" in summary.figures:
            spider.results.remember_unsaved(is_whole=not has_gaps(spider, summary))

    def _write(self, summary: Summary) -> Counter[str]:
        """A file that a crawl with other settings has written is replaced, but never emptied.

        One that a script has written is left alone by a run without any.
        """
        spider, output = self._spider, self._spider.output
        digest, of_conf = spider.config.digest(), spider.config.named("extract")
        own = [*of_conf, *(n for n, d in self._names.items() if d == digest and spider.is_scripted)]
        counts = Counter(dict.fromkeys(() if summary.error else own, 0))
        columns: dict[str, dict[str, None]] = {name: {} for name in counts}
        with ExitStack() as stack:
            files = {n: stack.enter_context(output.text_file(f"items/{n}.jsonl")) for n in counts}
            for _, records in noted(spider, summary, RECORDS):
                for name, lines in records.items():
                    if not (name in of_conf or spider.is_scripted or spider.config.url_table):
                        continue
                    if name not in files:
                        files[name] = stack.enter_context(output.text_file(f"items/{name}.jsonl"))
                    files[name].writelines(lines)
                    counts[name] += len(lines)
                    keys = (key for line in lines for key in json.loads(line))
                    columns.setdefault(name, {}).update(dict.fromkeys(keys))
        for name, keys_of_all in columns.items():
            source = f"items/{name}.jsonl"
            with (
                output.text_file(f"items/{name}.csv", "utf-8-sig") as sheet,
                open(output.file(output.diverted.get(source, source)), "rb") as file,
            ):
                _write_rows(sheet, keys_of_all, map(json.loads, file), has_header=bool(keys_of_all))
        self._columns = {name: keys for name, keys in columns.items() if keys}
        return counts


def _describe(name: str, count: int, before: int) -> str:
    fewer = f", down from {before:,}" * (count < before)
    return f"items/{name}.csv and .jsonl ({count:,}{fewer})"


def _write_rows(
    sheet: IO[str], columns: Iterable[str], records: Iterable[dict[str, Any]], *, has_header: bool
) -> None:
    # All text is quoted, so that a spreadsheet which splits at semicolons finds no formula in it.
    writer = csv.writer(sheet, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([list(map(_cell, columns))] if has_header else [])
    writer.writerows([_cell(record.get(key)) for key in columns] for record in records)


def _cell(value: object) -> object:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = " | ".join(value)
    elif isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    return no_formula(_CONTROL.sub(" ", value)) if isinstance(value, str) else value
