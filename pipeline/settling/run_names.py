"""Short, readable, unique names for new runs."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count

from ...warehouse.storage.parquet import Row

# Names that say nothing without the folder above them.
_GENERIC = re.compile(
    r"(?:trainer_|training_|train_|model_|lightning_|tb_|tensorboard_)?"
    r"(?:outputs?|out|results?|checkpoints?|ckpts?|logs?|runs|models?|metrics|history|progress|state|saves?)"
    r"|train\d*|tmp|final|vis_data|scalars|logging|tensorboard|tb|(?:version|seed|fold)?[-_=]?\d+"
    r"|\d{8}_\d{6}|dvclive|catboost_info|summary|nohup|std(?:out|err)|running_log",
    re.IGNORECASE,
)
_LOG_SUFFIX = re.compile(r"(?<=.)\.(?:jsonl?|txt|csv|tsv|log|out|err)$", re.IGNORECASE)
# What a framework calls its file or folder within the job's.
_WITHIN_A_JOB = re.compile(r"(?<=.)/(?:vis_data|logging\.jsonl)$")
_MOST_PARTS = 4


def give_names(new: Sequence[Row], known: Mapping[str, str | None]) -> None:
    """Each gets as many of the folders above it as tell it from the others. A tracker's name comes first.

    `known` has the path of each name that is in use.
    """
    parts = {row["run_id"]: _parts(row) for row in new}
    depth = {run_id: _telling_depth(own) for run_id, own in parts.items()}

    def name(row: Row) -> str:
        return "/".join(parts[row["run_id"]][-depth[row["run_id"]] :])

    for _ in range(_MOST_PARTS):
        rivals: dict[str, list[Row]] = defaultdict(list)
        for row in new:
            rivals[name(row)].append(row)
        for wanted, rows in rivals.items():
            if (
                len({tuple(parts[row["run_id"]]) for row in rows}) > 1
                or known.get(wanted, rows[0]["path"]) != rows[0]["path"]
            ):
                depth.update({row["run_id"]: min(depth[row["run_id"]] + 1, _MOST_PARTS) for row in rows})
    used = set(known)
    # The plain name goes to the one that got furthest.
    for row in sorted(new, key=lambda row: (-(row["steps_done"] or 0), row["started_at"] or 0, row["path"])):
        row["name"] = free_name(name(row), used)


def free_name(wanted: str, used: set[str]) -> str:
    """The name, numbered if it is in use. It is added to `used`."""
    name = next(
        one for number in count(1) if (one := wanted if number == 1 else f"{wanted}~{number}") not in used
    )
    used.add(name)
    return name


def _parts(row: Row) -> list[str]:
    if row["name"]:
        # An MLflow experiment is often named by a path.
        return list(filter(None, [*(row["experiment"] or "").split("/"), row["name"]]))
    return _folders(_WITHIN_A_JOB.sub("", row["path"]))


def _folders(path: str) -> list[str]:
    return [part for part in _LOG_SUFFIX.sub("", path).split("/") if part] or ["run"]


def _telling_depth(parts: list[str]) -> int:
    depth = 1
    while depth < min(len(parts), _MOST_PARTS - 1) and _GENERIC.fullmatch(parts[-depth]):
        depth += 1
    return depth


def is_made_up(row: Row, tracker_name: str | None) -> bool:
    """Whether a load could have given the run its name."""
    last = re.sub(r"~\d+$", "", row["name"])
    # Release 0.1 kept a framework's own folder in the name.
    return last.endswith((_parts(row | {"name": tracker_name})[-1], _folders(row["path"])[-1]))
