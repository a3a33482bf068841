from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import click

from ...warehouse.wording import counted, listed
from ..comparing.figures import print_figures, rounded
from ..options import Target, format_option, target_options
from ..rows import print_rows, shown
from ..run_makeup import makeup_rows, print_launches_and_logs
from ..terminal import note, say

if TYPE_CHECKING:
    from ...warehouse.query.profile import Profile

_MAIN_PARAMS = (
    *("learning_rate", "lr", "lr_scheduler_type", "warmup_steps", "warmup_ratio", "optim", "weight_decay"),
    *("effective_batch_size", "per_device_train_batch_size", "batch_size", "gradient_accumulation_steps"),
    *("num_train_epochs", "epochs", "max_steps", "beta", "loss_type", "num_generations", "temperature"),
    *("max_completion_length", "max_length", "adapter.r", "adapter.lora_alpha", "seed"),
)
_FEW_PARAMS = 20
_MAIN_FIGURES = ("tail_mean", "best_value", "gain", "gain_se")
_ALL_FIGURES = ("tail_mean", "last_value", "best_value", "step_at_best", "gain", "gain_se", "points")


@click.command("show")
@click.argument("run")
@click.option("--all", "everything", is_flag=True, help="Show every param, metric, log and file.")
@format_option
@target_options
def command(target: Target, run: str, everything: bool, output_format: str) -> None:
    """Show one run: its params, figures, checkpoint and findings.

    RUN is a name, a glob or the start of an id. A run of several launches or logs lists them, with the reason
    for which each log was joined. Runs that nearly matched it are named. Formats other than table have
    everything, as rows of section, item and value.
    """
    from ...warehouse.query.profile import profile_of

    profile = target.read(lambda session: profile_of(session, run))
    if output_format == "table":
        _print_for_people(profile, everything)
    else:
        print_rows(["section", "item", "value"], list(_long_rows(profile)), output_format)


def _long_rows(profile: "Profile") -> Iterator[tuple[str, str, Any]]:
    for section, items in profile.sections.items():
        yield from ((section, item, value) for item, value in items.items())
    for curve in profile.figures:
        yield from ((curve["key"], item, curve[item]) for item in curve if item not in ("key", "is_main"))
    yield from makeup_rows(profile.makeup)


def _print_for_people(profile: "Profile", everything: bool) -> None:
    sections, figures = dict(profile.sections), profile.figures
    params = sections["params"]
    if not everything:
        if len(params) > _FEW_PARAMS:
            main = [*_MAIN_PARAMS, *(name for name in params if name.startswith("path."))]
            sections["params"] = {name: params[name] for name in main if params.get(name) is not None}
        figures = [curve for curve in figures if curve["is_main"]] or figures
        sections["files"] = {}
    best = sections["best_checkpoint"]
    sections["best_checkpoint"] = {
        item: rounded(value)
        for item, value in best.items()
        if not (best["on_disk"] and item.startswith("best_"))
    }
    facts = sections.pop("run")
    _print_sections({"run": facts})
    print_launches_and_logs(profile.makeup, facts["path"], everything)
    _print_sections(profile.makeup.sections | sections)
    columns = ["key", *(_ALL_FIGURES if everything else _MAIN_FIGURES), "non_finite"]
    rows = [
        [curve[column] for column in columns[:-1]] + [curve["non_finite_points"] or None] for curve in figures
    ]
    print_figures(columns, rows, "table")
    if closing := [curve["key"] for curve in figures if curve["from_summary"]]:
        note(f"A closing figure stands in for {listed(closing, 3)}.")
    if not everything:
        files = counted(len(profile.sections["files"]), "file")
        metrics = counted(len(profile.figures), "metric")
        note(f"--all shows {counted(len(params), 'param')}, {metrics} and {files}.")


def _print_sections(sections: Mapping[str, Mapping[str, Any]]) -> None:
    for section, items in sections.items():
        if items:
            say(section.replace("_", " ").capitalize())
            width = min(max(map(len, items)), 40)
            for item, value in items.items():
                say(f"  {item:<{width}}  {shown(value)}")
            say("")
