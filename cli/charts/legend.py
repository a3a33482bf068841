"""The words of a legend, and where it can go."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...warehouse.errors import RunlakeError
from ...warehouse.wording import listed, nearest

if TYPE_CHECKING:
    from ...warehouse.query.line_choice import Subject
    from ...warehouse.query.lines import Entry

# In the first panel.
INSIDE = ("best", "upper-left", "upper-right", "lower-left", "lower-right")
POSITIONS = ("right", "below", *INSIDE, "none")


def legend_labels(entries: Sequence["Entry"], renamings: Sequence[str]) -> list[str]:
    """Each entry's label. A renaming is NAME=TEXT, and replaces the name but not what follows it."""
    subjects = [entry.subject for entry in entries]
    texts = dict(_renamed(subjects, renaming) for renaming in renamings)
    return [
        texts.get(entry.subject.name, entry.subject.name) + (f" ({entry.detail})" if entry.detail else "")
        for entry in entries
    ]


def _renamed(subjects: Sequence["Subject"], renaming: str) -> tuple[str, str]:
    """Both sides may hold a =, so the name is the longest start that is one."""
    starts = [renaming[:at] for at in range(len(renaming) - 1, 0, -1) if renaming[at] == "="]
    if not starts:
        raise RunlakeError(f"Cannot use --label {renaming}. Write it as RUN_OR_GROUP=TEXT.")
    for start in starts:
        by_name = {one.name for one in subjects if start in (one.name, one.group)}
        by_id = {one.name for one in subjects if len(one.run_ids) == 1 and one.run_ids[0].startswith(start)}
        if len(matches := by_name or by_id) == 1:
            return matches.pop(), renaming[len(start) + 1 :]
    names = list(dict.fromkeys(one.name for one in subjects))
    near = list(dict.fromkeys(name for start in starts for name in nearest(start, names)))
    hint = f"Did you mean {', '.join(near[:4])}?" if near else f"The lines are {listed(names, 10)}."
    raise RunlakeError(f"--label {renaming} names no line that is drawn. {hint}")
