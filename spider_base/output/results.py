"""What became of each URL, by query. All the SQL that reads results is here."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from spider_base.output.state import JOINED, RESULT, TASK, TASK_SIZE, CrawlState
from spider_base.output.summary import Summary
from spider_base.reasons import Reason
from spider_base.values import (
    ASSET_ROLES,
    DEPARTURES,
    MAX_HOPS,
    BrokenLink,
    Change,
    Kind,
    Links,
    Outcome,
    Result,
    Role,
    Task,
    Tier,
)

_OUTCOMES = {outcome.value: outcome for outcome in Outcome}
_RARE = {Outcome.REDIRECT, Outcome.BROKEN, Outcome.UNVERIFIED}
_ANSWERED = f"done AND tier != {Tier.SKIPPED}"
_OUTCOME = f"CASE WHEN {_ANSWERED} THEN outcome ELSE 'skipped' END"


class Results:
    """Complete from `on_review` on. Before that, it lacks the newest."""

    def __init__(self, state: CrawlState, summary: Summary) -> None:
        self._state, self._summary = state, summary

    def where(
        self,
        *outcomes: Outcome,
        change: Collection[Change] = (),
        role: int = 0,
        saved: bool = False,
        has_notes: bool = False,
        guesses: bool = False,
    ) -> Iterator[Result]:
        """The results that meet all conditions, in order of URL. A waiting URL is skipped.

        Guessed URLs that came to nothing are left out, unless `guesses` is set.
        """
        conditions = ["1"]
        for column, values in ((_OUTCOME, outcomes), ("change", change)):
            conditions += [f"{column} IN ({','.join('?' * len(values))})"] if values else []
        if outcomes and _RARE.issuperset(outcomes):  # Then SQLite need not walk all URLs in order.
            marks = ",".join(f"'{each}'" for each in outcomes)
            conditions += [f"id IN (SELECT id FROM JOB_results WHERE outcome IN ({marks}))"]
        conditions += [f"role & {role:d}"] if role else []
        conditions += ["packed_notes NOT NULL"] if has_notes else []
        conditions += ["path NOT NULL AND sha256 NOT NULL"] if saved else []
        for result in self._select(" AND ".join(conditions), *outcomes, *change):
            if guesses or result.outcome is Outcome.OK or result.change or not result.is_guess:
                yield result

    def get(self, url: str) -> Result | None:
        return next(self._select("url = ?", url), None)

    def _select(self, condition: str, *values: Any) -> Iterator[Result]:
        sql = f"SELECT {TASK}, {RESULT}, done FROM {JOINED} WHERE {condition} ORDER BY url"
        not_reached = self._not_reached()
        for row in self._state.each(sql, *values):
            task = Task(*row[:TASK_SIZE])
            if row[-1] and task.tier != Tier.SKIPPED:
                yield Result(task, _OUTCOMES[row[TASK_SIZE]], *row[TASK_SIZE + 1 : -1])
            else:
                yield Result(task, Outcome.SKIPPED, task.refusal or not_reached)

    def end_of(self, result: Result) -> Result:
        """Where a chain of redirects ends. A loop, or too long a chain, is broken at its start."""
        start, met = result, {result.url}
        while result.location and result.outcome is not Outcome.UNVERIFIED:
            following = self.get(result.location)
            if following is None:
                break
            if following.url in met:
                return start._replace(outcome=Outcome.BROKEN, reason=Reason.REDIRECT_LOOP)
            if len(met) > MAX_HOPS or following.cause is Reason.TOO_MANY_REDIRECTS:
                return start._replace(outcome=Outcome.BROKEN, reason=Reason.TOO_MANY_REDIRECTS)
            met.add(following.url)
            result = following
        return result

    def final(self, url: str) -> Result | None:
        """The result at the end of this URL's redirects."""
        return self.end_of(result) if (result := self.get(url)) else None

    def last_good(self) -> Iterator[Result]:
        """Each URL's last saved body, unless the site has since removed or moved it.

        A passing redirect, as to a maintenance page, does not replace a good copy. An earlier
        copy of a page keeps the assets that it was made for, though they are gone.
        """
        yield from self.where(saved=True)
        gone = {earlier.url for earlier, change in self._left_behind() if change == Change.GONE}
        for earlier, change in self._left_behind():
            waiting = [] if change in DEPARTURES else [earlier]
            for each in waiting:
                yield each
                found = each.links.found if gone else {}
                needed = gone.intersection(u for kind in ASSET_ROLES for u in found.get(kind, ()))
                gone -= needed
                waiting += filter(None, map(self.earlier, sorted(needed)))

    def _left_behind(self) -> Iterator[tuple[Result, str | None]]:
        """Each copy that only an earlier crawl stored, and what has become of its URL."""
        for earlier in self.only_earlier():
            if earlier.change == Change.GONE:
                yield earlier, Change.GONE
            elif earlier.change:
                now = self.get(earlier.url)
                yield earlier, now.change if now else None

    def earlier(self, url: str) -> Result | None:
        """The URL's result when an earlier crawl last saved it."""
        if not self._state.has_saved:
            return None
        rows = self._state.all(f"SELECT {RESULT} FROM JOB_saved WHERE url = ?", url)
        return Result(Task(url), Outcome.OK, *rows[0][1:]) if rows else None

    def only_earlier(self) -> Iterator[Result]:
        """What earlier crawls saved, and this one has not saved again."""
        again = f"SELECT 1 FROM {JOINED} WHERE url = s.url AND change NOT NULL AND sha256 NOT NULL"
        sql = f"SELECT url, {RESULT} FROM JOB_saved s WHERE NOT EXISTS ({again})"
        for url, _, *rest in self._state.each(sql):
            yield Result(Task(url), Outcome.OK, *rest)

    def remember_unsaved(self, *, is_whole: bool) -> None:
        """Let later crawls know this one's pages as `earlier`, though no store has them.

        If the crawl is whole, those that it has not come to are forgotten.
        """
        state, of_this_crawl = self._state, f"SELECT url FROM {JOINED} WHERE {_ANSWERED}"
        settled = f"{of_this_crawl} AND (outcome = 'ok' OR status IN (301, 308, 404, 410))"
        with state.transaction():
            state.all(
                "DELETE FROM JOB_saved WHERE change IS NULL AND "
                f"(url IN ({settled}) OR ? AND url NOT IN ({of_this_crawl}))",
                is_whole,
            )
            state.all(
                f"INSERT OR IGNORE INTO JOB_saved SELECT url, {RESULT} FROM {JOINED} "
                "WHERE change IS NULL AND outcome = 'ok' "
                f"AND (role & {Role.PAGE} OR packed_notes NOT NULL)"
            )

    def links_to(self, urls: Mapping[str, object]) -> Iterator[tuple[str, str, str]]:
        """Every link to one of these URLs, in order of source: the URL, the source and the text."""
        sql = "SELECT url, packed_links FROM JOB_urls JOIN JOB_results USING (id) ORDER BY url"
        for source, packed in self._state.each(sql) if urls else ():
            for kind, url, text in Links.search(packed, urls):
                if kind not in (Kind.REDIRECT, Kind.DROPPED, Kind.GUESS):
                    yield url, source, text

    def totals(self) -> Iterator[tuple[Result, int]]:
        """One result for all that are alike, and their number."""
        columns = f"{_OUTCOME}, CASE WHEN {_ANSWERED} THEN reason ELSE refusal END, change"
        guess = f"role & {Role.GUESS | Role.PAGE | Role.ASSET} = {Role.GUESS}"
        sql = f"SELECT {columns}, {guess}, count(*) FROM {JOINED} "
        sql += f"WHERE NOT {guess} OR {_OUTCOME} = 'ok' OR change NOT NULL "
        sql += "GROUP BY 1, 2, 3, 4 ORDER BY min(url)"
        for outcome, reason, change, is_guess, number in self._state.all(sql):
            reason = reason or (self._not_reached() if outcome == Outcome.SKIPPED else None)
            task = Task("", role=Role.GUESS if is_guess else Role.PAGE)
            yield Result(task, Outcome(outcome), reason, change=change), number

    def hosts_out_of_scope(self) -> list[str]:
        """Those with the most skipped URLs first."""
        sql = "SELECT host FROM JOB_urls WHERE refusal = ? GROUP BY 1 ORDER BY count(*) DESC, 1"
        return [host for (host,) in self._state.all(sql, Reason.OUT_OF_SCOPE)]

    def _not_reached(self) -> str:
        return Reason.NOT_REACHED + str(self._summary.ended_by)

    def broken_links(self, url: str | None = None, most: int = -1) -> Iterator[BrokenLink]:
        """Each link to a broken URL, or to this one, once for every source."""
        where = "WHERE url = ?2" * (url is not None)
        sql = f"SELECT * FROM broken {where} ORDER BY url, source LIMIT ?1"
        return map(BrokenLink._make, self._state.each(sql, most, *[url] * bool(where)))

    def new_broken_urls(self) -> Iterator[tuple[str, int]]:
        """Those that no baseline has, and the number of their sources."""
        return self._state.each("SELECT url, count(*) FROM broken WHERE NOT is_known GROUP BY 1")

    def add_broken_links(self, links: Iterable[BrokenLink]) -> None:
        with self._state.transaction():
            self._state.insert("broken", links)

    def take_broken_links(self) -> Iterator[BrokenLink]:
        """Remove them all, and give them in order of source, so that they can be added again."""
        self._state.all("DROP TABLE IF EXISTS temp.taken")
        self._state.all("CREATE TEMP TABLE taken AS SELECT * FROM broken ORDER BY source, url")
        self._state.all("DELETE FROM broken")
        return map(BrokenLink._make, self._state.each("SELECT * FROM taken ORDER BY rowid"))

    def forget_departures(self) -> None:
        """A crawl that has failed as a whole is no proof that a page is gone."""
        self._state.all("UPDATE JOB_results SET change = NULL WHERE change IN (?, ?)", *DEPARTURES)

    def amend(self, url: str, outcome: Outcome, reason: str) -> None:
        """Change a verdict in the light of the whole crawl."""
        self._state.all(
            "UPDATE JOB_results SET outcome = ?, reason = ? "
            "WHERE id = (SELECT id FROM JOB_urls WHERE url = ?)",
            *(outcome, reason, url),
        )
