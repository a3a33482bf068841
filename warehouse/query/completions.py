"""Choosing among the samples that a run's model wrote."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..errors import RunlakeError
from ..wording import listed
from .run_selection import select_one_run

if TYPE_CHECKING:
    from .session import Session

Order = Literal["best", "worst"]


class Choice(NamedTuple):
    query: str
    parameters: dict[str, Any]


def choose_completions(
    session: "Session", run: str, step: int | None, order: Order | None, by: str | None, search: str | None
) -> Choice:
    """The query for the chosen samples, in order. With no condition or order, they are the last step's."""
    if order not in (None, "best", "worst"):
        raise RunlakeError(f"Completions cannot be ordered by {order}. Give best or worst.")
    run_id, name = select_one_run(session, run)
    found = session.rows("select distinct step from completions where run_id = ? order by step", [run_id])
    steps = [logged for (logged,) in found.rows]
    if not steps:
        raise RunlakeError(_why_none(session, name))
    if step is not None and step not in steps:
        nearest = sorted(sorted(steps, key=lambda logged: abs(logged - step))[:2])
        raise RunlakeError(f"{name} has no completions at step {step}. Try {' or '.join(map(str, nearest))}.")
    if by is not None:
        _require_function(session, run_id, by)
    if step is None and not (order or by or search):
        step = steps[-1]

    parameters: dict[str, Any] = {"run_id": run_id, "by": by}
    own, matches, ranking = "run_id = $run_id", "true", ""
    if step is not None:
        own += " and step = $step"
        parameters["step"] = step
    if search:
        matches = "contains(lower(completion), lower($text)) or contains(lower(prompt), lower($text))"
        parameters["text"] = search
    if order or by:
        ranking = (
            f"{'reward' if by is None else 'ranked'} {'asc' if order == 'worst' else 'desc'} nulls last, "
        )
    query = f"""
        with by_sample as (
            select
                step,
                sample,
                to_json(map_from_entries(list((function, value) order by function)))::varchar as rewards,
                max(value) filter (function = $by) as ranked
            from completion_rewards where {own} group by all
        )
        select run_id, step, sample, prompt, completion, reward, advantage, rewards, extras
        from completions left join by_sample using (step, sample)
        where {own} and ({matches})
        order by {ranking}step, sample
    """
    return Choice(query, parameters)


def _require_function(session: "Session", run_id: str, name: str) -> None:
    found = session.rows("select distinct function from completion_rewards where run_id = ?", [run_id])
    functions = sorted(function for (function,) in found.rows)
    if name not in functions:
        hint = f"It has {listed(functions)}." if functions else "Its samples have only a total reward."
        raise RunlakeError(f"The run has no reward function {name}. {hint}")


def _why_none(session: "Session", name: str) -> str:
    if session.snapshot.rules.get("completions") is False:
        return f"{name} has no completions, as `completions = false` keeps them out. Set it to true and load."
    return (
        f"{name} has no completions. TRL logs them with log_completions=True, and verl with "
        "trainer.rollout_data_dir."
    )
