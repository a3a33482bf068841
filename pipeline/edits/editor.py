"""The changes that users make to a warehouse. They are here, as any of them may have to upgrade it first."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from ...warehouse.checks import acknowledging
from ...warehouse.config import Config
from ...warehouse.errors import RunlakeError
from ...warehouse.query.run_lookup import Alias, match_one_run, match_runs
from ...warehouse.roots import Root
from ...warehouse.storage import labels
from ...warehouse.storage.races import until_committed
from ...warehouse.storage.snapshot import current_snapshot
from ...warehouse.storage.transaction import Transaction
from ..bookkeeping.ledger import Ledger
from ..transactions import open_transaction
from . import forgetting, overruling
from .edit_log import commit_edit

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _again_if_overtaken(
    change: Callable[Concatenate["Editor", Arguments], Result],
) -> Callable[Concatenate["Editor", Arguments], Result]:
    @wraps(change)
    def committed(editor: "Editor", /, *arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        return until_committed(lambda: change(editor, *arguments, **named), editor.config.lock_wait_seconds)

    return committed


@dataclass(frozen=True)
class Editor:
    """Each change waits for the writer's lock, and is one commit. Runs come back as names by run_id."""

    root: Root
    config: Config

    @_again_if_overtaken
    def tag(self, changes: labels.TagChanges) -> tuple[set[str], set[str]]:
        """Returns the run_ids that were to be tagged, and those for which that was a change."""
        with self._writing() as transaction:
            changes = _for_merged_runs(changes, labels.run_aliases(transaction))
            asked = {run_id for run_id, _ in changes}
            if not asked <= labels.run_names(transaction).keys():
                raise RunlakeError(
                    "One of these runs was forgotten just now, so nothing was tagged. Try again."
                )
            if changed := labels.stage_tags(transaction, changes):
                commit_edit(Ledger(transaction), "tag", changed)
            return asked, set(changed)

    @_again_if_overtaken
    def rename(self, run: str, name: str) -> tuple[str, str]:
        """Returns the run_id and the name that it had."""
        with self._writing() as transaction:
            names = labels.run_names(transaction)
            run_id = match_one_run(run, names, labels.run_aliases(transaction))
            if labels.claim_name(transaction, run_id, name):
                ledger = Ledger(transaction)
                ledger.runs[run_id]["name"] = name
                commit_edit(ledger, "rename", {run_id: {"from": names[run_id], "to": name}})
        return run_id, names[run_id]

    @_again_if_overtaken
    def forget(self, run_ids: Collection[str]) -> None:
        with self._writing() as transaction:
            forgetting.forget(transaction, run_ids)

    @_again_if_overtaken
    def restorable(self) -> dict[str, str]:
        with self._writing() as transaction:
            return _restorable(transaction)

    @_again_if_overtaken
    def restore(self, patterns: Sequence[str]) -> dict[str, str]:
        with self._writing() as transaction:
            names = _restorable(transaction)
            aliases = forgetting.former_names(transaction, names)
            chosen = match_runs(patterns, names, aliases, what="run forgotten in the last week")
            forgetting.restore(transaction, chosen)
        return {run_id: names[run_id] for run_id in chosen}

    @_again_if_overtaken
    def merge(self, patterns: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
        """Returns the runs that were merged, and the one that they now are."""
        with self._writing() as transaction:
            names = labels.run_names(transaction)
            chosen = match_runs(patterns, names, labels.run_aliases(transaction))
            if len(chosen) < 2:
                raise RunlakeError(f"That is only one run, {names[chosen[0]]}. Name two or more to merge.")
            return {run_id: names[run_id] for run_id in chosen}, overruling.merge(transaction, chosen)

    @_again_if_overtaken
    def split(self, run: str) -> tuple[str, dict[str, str]]:
        """Returns the name that the run had, and its parts."""
        with self._writing() as transaction:
            names = labels.run_names(transaction)
            run_id = match_one_run(run, names, labels.run_aliases(transaction))
            return names[run_id], overruling.split(transaction, run_id)

    @_again_if_overtaken
    def acknowledge(self, findings: Sequence[acknowledging.Finding], undo: bool) -> None:
        if findings:
            with self._writing() as transaction:
                checks = acknowledging.stage(transaction, findings, undo)
                details = {run_id: {"checks": own} for run_id, own in checks.items()}
                names = {finding["run_id"]: finding["name"] for finding in findings}
                commit_edit(Ledger(transaction), "unacknowledge" if undo else "acknowledge", details, names)

    def _writing(self) -> AbstractContextManager[Transaction]:
        current_snapshot(self.root)  # only a load creates a warehouse
        return open_transaction(self.root, self.config)


def _restorable(transaction: Transaction) -> dict[str, str]:
    names = forgetting.undoable(transaction)
    if not names:
        raise RunlakeError(
            "No run was forgotten in the last week. To read an older one from its source again, use "
            "`runlake ingest --restore-forgotten PATH`."
        )
    return names


def _for_merged_runs(changes: labels.TagChanges, aliases: Collection[Alias]) -> labels.TagChanges:
    """A load, or the upgrade that this write starts, may have merged runs since they were chosen."""
    merged_into = {former_id: run_id for run_id, former_id, _ in aliases}
    moved: dict[tuple[str, str], str | None] = {}
    for (run_id, tag), value in changes.items():
        if moved.setdefault((merged_into.get(run_id, run_id), tag), value) != value:
            raise RunlakeError(
                f"Runs with different values of {tag} were merged just now, so nothing was tagged. "
                "Give them one value, and try again."
            )
    return moved
