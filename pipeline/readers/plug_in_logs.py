"""Checks a plug-in's Log, so that a wrong value costs its file and does not fail the commit of all."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    InstanceOf,
    ValidationError,
    field_validator,
)

from ..params import flatten_params
from ..points import LATEST_TIME, PointFrame
from ..sources.files import SourceFile
from .base import Log, Reader
from .keys import UnstorableText


class InvalidLog(Exception):
    """A plug-in's fault. It is no BadFile, so that the file is read again once the plug-in is corrected."""


def _storable(text: str) -> str:
    """Raises a ValueError for a lone surrogate, which Parquet cannot hold."""
    text.encode()
    return text


def _with_storable_text(points: PointFrame) -> PointFrame:
    for text in (part for one in points.series for part in one):
        if not isinstance(text, str):
            raise ValueError("a key or the format is no text")
        _storable(text)
    return points


# Each description completes the sentence "It must be".
_Text = Annotated[
    Annotated[str, AfterValidator(_storable)] | None,
    Field(description="a str without lone surrogates, or None"),
]
_Step = Annotated[int | None, Field(ge=-(2**63), lt=2**63, description="an int of at most 64 bits, or None")]


class _Fields(BaseModel):
    """What each field of a Log may hold."""

    model_config = ConfigDict(strict=True, allow_inf_nan=False, from_attributes=True)

    points: Annotated[InstanceOf[PointFrame], AfterValidator(_with_storable_text)] = Field(
        description="what points_of returns for a format and keys that are str without lone surrogates"
    )
    params: InstanceOf[Mapping[Any, Any]] = Field(description="a dict")
    ended_because: _Text
    last_line: _Text
    machine_gpus: int | None = Field(ge=0, lt=10**6, description="a count, or None")
    path: _Text
    tracker_id: _Text
    name: _Text
    experiment: _Text
    trainer: _Text
    status: Literal["finished", "unfinished", "unknown"] | None = Field(
        description="'finished', 'unfinished' or None"
    )
    step_unit: _Text
    steps_done: _Step
    steps_planned: _Step
    best_step: _Step
    best_value: float | None = Field(description="a finite number, or None")
    started_at: float | None = Field(ge=0, lt=LATEST_TIME + 1, description="seconds since 1970, or None")
    one_record_per_step: bool | None = Field(strict=False, description="True or False")
    warning: _Text
    open_ended: bool = Field(strict=False, description="True or False")
    purge_step: _Step
    decisions: None = Field(description="None")

    @field_validator(
        "steps_done", "steps_planned", "best_step", "purge_step", "best_value", "started_at", mode="before"
    )
    @classmethod
    def _plain_number(cls, value: Any) -> Any:
        """A numpy number counts as Python's, and a whole float as an int."""
        number = value.item() if isinstance(value, np.generic | np.ndarray) else value
        return int(number) if isinstance(number, float) and number.is_integer() else number


def checked_logs(reader: Reader, file: SourceFile, plug_in: str, package: str) -> list[Log]:
    """The logs with plain values and redacted parameters. Raises InvalidLog with the field and the fix."""
    fix = f"Correct the plug-in, or update or uninstall {package}"
    try:
        return [_checked(log, plug_in, fix) for log in reader.read(file)]
    except UnstorableText as error:
        raise InvalidLog(
            f"the plug-in `{plug_in}` gave a Log whose `points` are wrong: {error}. {fix}"
        ) from None


def _checked(log: object, plug_in: str, fix: str) -> Log:
    if not isinstance(log, Log):
        raise InvalidLog(f"the plug-in `{plug_in}` must yield Log(points_of(...)). {fix}")
    try:
        fields = dict(_Fields.model_validate(log))
    except ValidationError as error:
        wrong = dict.fromkeys(str(problem["loc"][0]) for problem in error.errors())
        causes = "; ".join(_cause(name, getattr(log, name)) for name in wrong)
        raise InvalidLog(f"the plug-in `{plug_in}` gave a Log whose {causes}. {fix}") from None
    # Built-in readers redact what they declare. A plug-in is not relied on to.
    return replace(log, **fields | {"params": flatten_params(log.params)})


def _cause(name: str, value: Any) -> str:
    # The value itself is not shown: the message is stored, and text may hold a credential.
    return f"`{name}` ({type(value).__name__}) must be {_Fields.model_fields[name].description}"
