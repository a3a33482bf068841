"""`Warehouse`: what the commands do, from Python."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, Self, overload

from .errors import RunlakeError
from .location import PathLike, settings_in, thresholds_in, warehouse_root
from .markup import printable
from .query.answer import Answer
from .query.choices import Figure
from .query.completions import Order, choose_completions
from .query.reader import SnapshotReader
from .query.run_selection import select_runs

if TYPE_CHECKING:
    import polars
    import pyarrow

    from ..pipeline.edits.editor import Editor
    from .query.session import Frames, Parameters, Session

log = logging.getLogger("runlake")

# One name or several, such as a frame's column.
Names = str | Iterable[str]


# Methods import what they need, as every command imports this module and most need neither DuckDB nor polars.
class Warehouse:
    """A runlake warehouse. Each call sees the latest load, so it can stay open for days.

    Without a path it is RUNLAKE_WAREHOUSE, else the one in runlake.toml, else ./lake. `config` names another
    runlake.toml.

    `runs` are names, globs or the starts of ids, and None means all. `where` is a condition in SQL on the
    columns of runs and run_params. What a result leaves out, and what could mislead in it, is logged as a
    warning to the logger "runlake".
    """

    def __init__(self, path: PathLike | None = None, *, config: PathLike | None = None) -> None:
        self._root = warehouse_root(path, config)
        # The directory, or the URL without its credentials.
        self.path = self._root if isinstance(self._root, Path) else str(self._root)
        self._config = config and os.path.abspath(config)
        self._reader = SnapshotReader(self._root)

    @overload
    def sql(
        self, query: str, parameters: "Parameters" = None, *, frames: "Frames" = None
    ) -> "polars.DataFrame": ...

    @overload
    def sql(
        self, query: str, parameters: "Parameters" = None, *, frames: "Frames" = None, batch_size: int
    ) -> "pyarrow.RecordBatchReader": ...

    def sql(
        self,
        query: str,
        parameters: "Parameters" = None,
        *,
        frames: "Frames" = None,
        batch_size: int | None = None,
    ) -> "polars.DataFrame | pyarrow.RecordBatchReader":
        """Runs one reading statement. `parameters` fill its `?` or `$name` placeholders.

        `frames` gives it your own data as tables, by name: frames of polars, pandas or Arrow. With
        `batch_size`, the result is a reader of Arrow batches of so many rows, and need not fit in memory.
        """
        from .query.durations import frame_with_durations

        _require("query", query, str, "SQL as text")
        if isinstance(parameters, str) or not isinstance(parameters, Iterable | None):
            raise RunlakeError(f"parameters must be a list or a dict, such as [{parameters!r}].")
        _require("frames", frames, Mapping | None, 'a dict, such as {"scores": frame}')
        if batch_size is None:
            return self._reader.read(
                lambda session: session.run(query, parameters, frame_with_durations, frames)
            )
        return self._reader.read(lambda session: session.batches(query, parameters, frames, batch_size))

    def runs(
        self, runs: Names | None = None, *, where: str | None = None, params: Names = ()
    ) -> "polars.DataFrame":
        """A row for each run, with its headline figures and the params or tags that you name."""
        from .query.listing import list_runs

        patterns, added = _patterns(runs), _names(params)
        return self._answer(lambda session: list_runs(session, patterns, where, added)[0])

    def history(
        self,
        metrics: Names = (),
        runs: Names | None = None,
        *,
        where: str | None = None,
        params: Names = (),
        wide: bool = False,
    ) -> "polars.DataFrame":
        """Every logged point of these metrics, or of all. For pandas, add `.to_pandas()`.

        It has a row for each point, or if `wide` a row for each run and step and a column for each curve.
        """
        from .query.listing import history

        curves, patterns, added = _names(metrics), _patterns(runs), _names(params)
        return self._answer(lambda session: history(session, curves, patterns, where, added, wide))

    def top(
        self,
        metric: str,
        runs: Names | None = None,
        *,
        where: str | None = None,
        by: Figure = "tail_mean",
        order: Literal["highest", "lowest"] | None = None,
        at_step: float | None = None,
        at_tokens: float | None = None,
        limit: int | None = None,
        params: Names | None = None,
    ) -> "polars.DataFrame":
        """Ranks runs by a metric, each among those in which it means the same.

        `order` overrules the metric's own direction. `at_step` or `at_tokens` ranks as if every run had
        stopped there. `limit` counts within each variant. Unless you name `params`, those that differ among
        the rows are added. The column `critical` has the health checks that a run failed badly.
        """
        from .query.ranking import Ranking, rank_runs

        _require("metric", metric, str, "one name")
        patterns, added = _patterns(runs), None if params is None else _names(params)
        _require("at_step", at_step, Real | None, "a number")
        _require("at_tokens", at_tokens, Real | None, "a number, such as 5e6")
        ranking = Ranking(by, order, at_step, at_tokens, _whole("limit", limit))
        return self._answer(
            lambda session: rank_runs(session, metric, patterns, where, ranking, added).answer
        )

    def compare(
        self,
        runs: Names | None = None,
        *,
        where: str | None = None,
        metrics: Names = (),
        by: Figure = "tail_mean",
        by_group: bool = False,
        group_by: Names = (),
        everything: bool = False,
    ) -> "polars.DataFrame":
        """A row for each run, with the params that differ and a figure for each metric, or the main ones.

        With `by_group` (seed groups) or `group_by` (params or tags), a row for each metric and group, with
        its mean and its difference from the baseline, each with a 95% interval. The baseline is the first
        group of more than one run. `everything` gives all metrics, and bookkeeping params too.
        """
        from .query.comparison import Comparison, compare_runs
        from .query.group_comparison import compare_groups

        _require("by_group", by_group, bool, "True or False. To group by a param, use group_by")
        asked, columns = Comparison(_patterns(runs), where, _names(metrics), by, everything), _names(group_by)
        if by_group or columns:
            return self._answer(lambda session: compare_groups(session, asked, columns).answer)
        return self._answer(lambda session: compare_runs(session, asked).answer())

    def paper_table(
        self,
        runs: Names | None = None,
        *,
        where: str | None = None,
        metrics: Names = (),
        by: Figure = "tail_mean",
        group_by: Names = (),
        everything: bool = False,
        format: Literal["markdown", "latex"] = "markdown",
    ) -> str:
        """The groups of `compare` as the text of one table: mean ± interval, with the best in bold."""
        from .query.comparison import Comparison
        from .query.paper_table import paper_table

        asked, columns = Comparison(_patterns(runs), where, _names(metrics), by, everything), _names(group_by)
        text, compared = self._reader.read(lambda session: paper_table(session, asked, columns, format))
        _log_remarks(compared.answer)
        return text

    def explain(
        self,
        metric: str,
        runs: Names | None = None,
        *,
        where: str | None = None,
        by: Figure = "tail_mean",
        pooled: bool = False,
    ) -> "polars.DataFrame":
        """Which settings go with a metric's final figure: each one's effect, with its interval and verdict.

        Runs are compared within sweeps. With `pooled`, experiments do not split those.
        """
        from .query.effects import explain

        _require("metric", metric, str, "one name")
        patterns = _patterns(runs)
        return self._answer(lambda session: explain(session, metric, patterns, where, by, pooled))

    def findings(
        self, runs: Names | None = None, *, where: str | None = None, every_check: bool = False
    ) -> "polars.DataFrame":
        """What `runlake doctor` finds, worst first. `every_check` adds the checks that found nothing."""
        from .checks.findings import examine

        patterns, thresholds = _patterns(runs), thresholds_in(self._config)
        return self._reader.read(
            lambda session: examine(session, patterns, where, every_check, thresholds)
        ).frame

    def completions(
        self,
        run: str,
        *,
        step: int | None = None,
        order: Order | None = None,
        by: str | None = None,
        search: str | None = None,
        limit: int | None = None,
    ) -> "polars.DataFrame":
        """What a run's model wrote: at its last step, unless a step, an order or a search is given.

        `order` is "best" or "worst" first, by the total reward or by the reward function that `by` names.
        `search` finds text in the prompt or the completion, in any case of letters.
        """
        _require("run", run, str, "one name")
        step, limit = _whole("step", step), _whole("limit", limit)

        def fetch(session: "Session") -> "polars.DataFrame":
            query, parameters = choose_completions(session, run, step, order, by, search)
            return session.frame(query if limit is None else f"{query} limit {limit:d}", parameters)

        return self._reader.read(fetch)

    def attempts(self) -> "polars.DataFrame":
        """The latest attempts to load, newest first: also those that failed or changed nothing."""
        from .query.status import attempts_frame
        from .storage.attempts import read_attempts
        from .storage.snapshot import current_snapshot

        if not (attempts := read_attempts(self._reader.root)):
            current_snapshot(self._reader.root)  # says so if there is no warehouse
        return attempts_frame(attempts)

    def tag(
        self, runs: Names, tags: Mapping[str, str | float | None], *, where: str | None = None
    ) -> "polars.DataFrame":
        """Sets tags, and returns the runs that changed. None takes a tag off. "*" names all runs."""
        from .storage.labels import checked_tag

        _require("tags", tags, Mapping, 'a dict, such as {"data": "v2"}')
        given = dict(checked_tag(tag, "" if value is None else str(value)) for tag, value in tags.items())
        chosen = self._select(_named(runs), where)
        _, changed = self._editor().tag({(run_id, tag): given[tag] for run_id in chosen for tag in given})
        return _run_frame({run_id: name for run_id, name in self._select().items() if run_id in changed})

    def rename(self, run: str, name: str) -> "polars.DataFrame":
        """Gives a run another name, and returns it. It keeps its id."""
        _require("run", run, str, "one name")
        _require("name", name, str, "text")
        run_id, _ = self._editor().rename(run, name)
        return _run_frame({run_id: name})

    def forget(self, runs: Names, *, undo: bool = False) -> "polars.DataFrame":
        """Removes runs without asking, and returns them. For a week, `undo` brings them back."""
        if undo:
            return _run_frame(self._editor().restore(_named(runs)))
        chosen = self._select(_named(runs))
        self._editor().forget(chosen)
        return _run_frame(chosen)

    def merge(self, runs: Names) -> "polars.DataFrame":
        """Makes one run of several that are one job, and returns it."""
        return _run_frame(self._editor().merge(_named(runs))[1])

    def split(self, run: str) -> "polars.DataFrame":
        """Undoes a merge, or else parts a run into its launches, or else its logs. Returns the parts."""
        _require("run", run, str, "one name")
        return _run_frame(self._editor().split(run)[1])

    def acknowledge(
        self, runs: Names, checks: Names = (), *, where: str | None = None, undo: bool = False
    ) -> "polars.DataFrame":
        """Marks these runs' findings as seen until they get worse, and returns them."""
        from .checks.findings import findings_to_acknowledge

        patterns, names, thresholds = _named(runs), _names(checks), thresholds_in(self._config)
        findings = self._reader.read(
            lambda session: findings_to_acknowledge(session, patterns, where, names, undo, thresholds)
        )
        self._editor().acknowledge(findings.to_dicts(), undo)
        return findings

    def export(
        self,
        destination: PathLike | None = None,
        *,
        format: Literal["parquet", "csv", "delta"] | None = None,
        all_points: bool | None = None,
        buckets: int | None = None,
        where: str | None = None,
        force: bool = False,
    ) -> "polars.DataFrame":
        """Brings the star schema for BI tools up to date, and returns each file's or table's name and rows.

        [export] in runlake.toml gives the defaults. `force` replaces a larger export of another warehouse.
        """
        import polars

        from .export.refresh import write_export

        to = None if destination is None else os.fspath(destination)
        given = {"to": to, "format": format, "all_points": all_points, "buckets": buckets, "where": where}
        rows = write_export(self._root, settings_in(self._config).export.overridden(given), force).stamp.rows
        return polars.DataFrame({"file": list(rows), "rows": list(rows.values())})

    def close(self) -> None:
        """Frees the connection's memory. A later query opens a new one."""
        self._reader = SnapshotReader(self._root)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Warehouse({str(self.path)!r})"

    def _repr_html_(self) -> str:
        from .query.overview import overview_html

        return overview_html(self._reader)

    def _answer(self, ask: "Callable[[Session], Answer]") -> "polars.DataFrame":
        _log_remarks(answer := self._reader.read(ask))
        return answer.frame

    def _select(self, patterns: Iterable[str] = (), where: str | None = None) -> dict[str, str]:
        return self._reader.read(lambda session: select_runs(session, list(patterns), where))

    def _editor(self) -> "Editor":
        # The one import against the layers: an edit may upgrade the warehouse or regroup its runs.
        from ..pipeline.edits.editor import Editor

        return Editor(self._root, settings_in(self._config))


def _require(argument: str, given: object, kind: type | UnionType, wanted: str) -> None:
    if not isinstance(given, kind):
        raise RunlakeError(f"{argument} cannot be a {type(given).__name__}. Give {wanted}.")


def _whole(argument: str, given: object) -> int | None:
    """As an int, since DuckDB refuses the numpy integers that come out of a pandas frame."""
    if isinstance(given, Integral):
        return int(given)
    _require(argument, given, NoneType, "a whole number")
    return None


def _names(given: Names) -> list[str]:
    names: list[Any] = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if others := [type(name).__name__ for name in names if not isinstance(name, str)]:
        raise RunlakeError(
            f"Expected a name, but got a {others[0]}. Give text, or a list or column of texts."
        )
    return names


def _named(runs: Names) -> list[str]:
    # A filter that found nothing must not turn into every run.
    if not (patterns := _names(runs)):
        raise RunlakeError('The list of runs is empty. Name some, or "*" for all of them.')
    return patterns


def _patterns(runs: Names | None) -> list[str]:
    return [] if runs is None else _named(runs)


def _log_remarks(answer: Answer) -> None:
    for remark in (*answer.notes, *answer.warnings):
        log.warning("%s", printable(remark, keep="\n"))


def _run_frame(names: Mapping[str, str]) -> "polars.DataFrame":
    import polars

    return polars.DataFrame(
        list(names.items()), {"run_id": polars.String, "name": polars.String}, orient="row"
    )
