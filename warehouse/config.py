"""The content of runlake.toml, validated."""

import difflib
import os
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from .checks.thresholds import DEFAULT_THRESHOLDS
from .errors import RunlakeError
from .postgres_url import is_mistyped_login, is_postgres
from .stores import is_url


def _refuse_unknown(keys: Iterable[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            near = difflib.get_close_matches(key, known, n=1)
            hint = f"Did you mean `{near[0]}`?" if near else f"Known keys: {', '.join(known)}."
            raise ValueError(f"unknown key `{key}`. {hint}")


class Section(BaseModel):
    """A table of runlake.toml. An unknown key is refused, with the nearest known one."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        _refuse_unknown(values if isinstance(values, dict) else (), cls.model_fields)
        return values


class ScheduleSection(Section):
    every: str | None = None
    cron: str | None = None
    timezone: str | None = None
    name: str | None = None


class ExportSection(Section):
    to: str | None = None
    format: Literal["parquet", "csv", "delta"] = "parquet"
    params: list[str] = []
    metrics: list[str] = []
    buckets: int = Field(default=200, ge=1)
    all_points: bool = False
    where: str | None = None

    def overridden(self, given: Mapping[str, Any]) -> Self:
        """These settings, but for the arguments of an export that are not None."""
        if given.get("format") and is_postgres(given.get("to") or self.to or ""):
            raise RunlakeError(
                f"PostgreSQL holds tables, and no {given['format']} files. "
                "Leave out the format, or name a folder to export to."
            )
        try:
            return self.model_validate(self.model_dump() | {k: v for k, v in given.items() if v is not None})
        except ValidationError as error:
            first = error.errors()[0]
            raise RunlakeError(f"{first['loc'][0]} cannot be {first['input']}. {first['msg']}.") from error


class ConsoleRule(Section):
    """The shape of a line of metrics in a console capture."""

    pattern: str
    contains: str | None = None
    pair: str | None = None
    split: Literal["train", "eval", "test"] = "train"
    step_unit: str | None = None

    @field_validator("pattern")
    @classmethod
    def _check_pattern(cls, pattern: str) -> str:
        if not _compiled(pattern).groupindex.keys() - {"step", "epoch", "steps_planned", "split", "dataset"}:
            raise ValueError(
                f"`{pattern}` captures no metric. Name a group after one, as in `loss (?P<loss>\\S+)`"
            )
        return pattern

    @field_validator("pair")
    @classmethod
    def _check_pair(cls, pair: str | None) -> str | None:
        if pair is not None and _compiled(pair).groups != 2:
            raise ValueError(f"`{pair}` needs two groups, the key and the value, as in `(\\w+)=(\\S+)`")
        return pair

    @model_validator(mode="after")
    def _check_pairs_group(self) -> Self:
        if self.pair is not None and "pairs" not in _compiled(self.pattern).groupindex:
            raise ValueError("`pair` is for the group `(?P<pairs>...)`, which `pattern` lacks")
        return self


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"`{pattern}` is no regular expression: {error}") from error


class Config(Section, BaseSettings):
    """A variable such as RUNLAKE_LOCK_WAIT_SECONDS overrides the file's key."""

    model_config = SettingsConfigDict(env_prefix="RUNLAKE_", env_ignore_empty=True)

    warehouse: str | None = None
    sources: list[str] = []
    include: list[str] = []
    exclude: list[str] = []
    path_patterns: list[str] = []
    completions: bool = True
    aliases: dict[str, str] = {}
    better: dict[str, Literal["min", "max", "none"]] = {}
    checks: dict[str, Annotated[FiniteFloat, Field(ge=0)]] = {}
    console: list[ConsoleRule] = []
    schedule: ScheduleSection = ScheduleSection()
    export: ExportSection = ExportSection()
    lock_wait_seconds: float = Field(600, ge=0)
    snapshot_grace_seconds: float = Field(3600, ge=0)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @field_validator("path_patterns")
    @classmethod
    def _check_patterns(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            names = re.findall(r"\{([A-Za-z_]\w*)\}", pattern)
            if (
                not names
                or len(set(names)) < len(names)
                or not pattern.count("{") == pattern.count("}") == len(names)
            ):
                raise ValueError(
                    f"`{pattern}` needs placeholders with distinct names, as in `lr{{lr}}/seed{{seed}}`"
                )
        return patterns

    @field_validator("aliases")
    @classmethod
    def _check_aliases(cls, aliases: dict[str, str]) -> dict[str, str]:
        for key, name in aliases.items():
            if not name.strip():
                raise ValueError(f"`{key}` needs a name to stand for")
        return aliases

    @field_validator("checks")
    @classmethod
    def _check_thresholds(cls, checks: dict[str, float]) -> dict[str, float]:
        _refuse_unknown(checks, DEFAULT_THRESHOLDS)
        return checks

    def stored_rules(self) -> dict[str, Any]:
        """What the warehouse remembers, so that a load started without this file gives the same rows."""
        return self.model_dump(
            mode="json", include={"aliases", "better", "path_patterns", "checks", "console"}
        )

    @classmethod
    def of(cls, values: dict[str, Any], origin: str = "A RUNLAKE_ variable") -> Self:
        try:
            return cls(**values)
        except SettingsError as error:
            raise RunlakeError(f"A RUNLAKE_ variable: {error}. Write a list or a table as JSON.") from error
        except ValidationError as error:
            problems = [
                ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
                for problem in error.errors()
            ]
            raise RunlakeError(f"{origin}: " + "; ".join(problems).replace("Value error, ", "")) from error

    @classmethod
    def read(cls, path: Path) -> Self:
        """Paths in the file are relative to the file."""
        try:
            values = tomllib.loads(path.read_text("utf-8-sig"))
        except OSError as error:
            raise RunlakeError(f"Cannot read {path}: {error.strerror}.") from error
        except ValueError as error:
            raise RunlakeError(
                f"{path} is not valid TOML in UTF-8: {error}. Correct it and try again."
            ) from error
        config = cls.of(values, str(path))
        # Made absolute, a mistyped login would pass for a folder, and the export would not refuse it.
        if (to := config.export.to) and not is_mistyped_login(to):
            to = anchored(to, path)
        return config.model_copy(
            update={
                "warehouse": config.warehouse and anchored(config.warehouse, path),
                "sources": [anchored(source, path) for source in config.sources],
                "export": config.export.model_copy(update={"to": to}),
            }
        )


def anchored(location: str, config_path: Path) -> str:
    if "://" in location or is_url(location) or is_postgres(location):
        return location
    return str(config_path.absolute().parent / os.path.expanduser(location))
