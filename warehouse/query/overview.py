"""How a warehouse shows itself in a notebook."""

from html import escape
from typing import Any

from ..errors import RunlakeError
from ..wording import counted, listed
from .reader import SnapshotReader
from .session import Session

_LATEST_RUNS = 10
_COLUMNS = ("name", "trainer", "status", "steps_done", "reward", "loss", "eval_reward", "eval_loss")
_HINT = (
    "<p>Try <code>.runs()</code>, <code>.top(metric)</code>, <code>.history(metric)</code>, "
    "<code>.compare(by_group=True)</code>, <code>.explain(metric)</code>, <code>.findings()</code> or "
    "<code>.sql(query)</code>.</p>"
)


def overview_html(reader: SnapshotReader) -> str:
    """Its size, its latest runs and its main metrics, or why it cannot be read."""
    try:
        body = reader.read(_body)
    except RunlakeError as error:
        body = f"<p>{escape(str(error))}</p>"
    # The classes keep Jupyter from reading what lies between two dollar signs as mathematics.
    title = f"<p><b>runlake warehouse</b> <code>{escape(str(reader.root))}</code></p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{title}{body}</div>'


def _body(session: Session) -> str:
    (status,) = session.rows("from warehouse_status").dicts()
    latest = session.rows(
        f"select {', '.join(_COLUMNS)} from run_summary "
        f"order by last_activity_at desc, name limit {_LATEST_RUNS}"
    )
    metrics = session.rows(
        "select _curve_key(split, dataset, metric) as key "
        "from (select split, dataset, metric, better, count(*) as runs from series group by all) "
        "where split != 'summary' and _is_main_metric(metric, better) "
        "group by split, dataset, metric order by sum(runs) desc, _metric_order(split, metric), key"
    ).rows
    size = f"{counted(status['runs'], 'run')}, {counted(status['points'], 'point')}"
    changed = f"{status['last_ingest_at']:%Y-%m-%d %H:%M} UTC" if status["last_ingest_at"] else "never"
    header = "".join(f"<th>{column}</th>" for column in _COLUMNS)
    rows = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in latest.rows)
    return (
        f"<p>{size}. Unfinished: {status['runs_unfinished']:,}. "
        f"Rejected files: {status['files_rejected']:,}. Last changed by a load: {changed}.</p>"
        f"<table><caption>Latest runs</caption><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table>"
        f"<p>Main metrics: {escape(listed([key for (key,) in metrics], 12))}.</p>{_HINT}"
    )


def _cell(value: Any) -> str:
    text = f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)
    return f"<td>{escape(text)}</td>"
