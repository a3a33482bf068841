"""From logged keys to metric names, by the rules in metric_names.toml and the user's own."""

import hashlib
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from .points import DEFAULT_DATASET, Series

_RULES_FILE = Path(__file__).with_name("metric_names.toml")


@cache
def built_in_rules() -> dict[str, Any]:
    return tomllib.loads(_RULES_FILE.read_text("utf-8"))


def built_in_digest() -> str:
    return hashlib.sha256(repr(built_in_rules()).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class UserRules:
    aliases: tuple[tuple[str, str], ...] = ()
    better: tuple[tuple[str, str], ...] = ()
    path_patterns: tuple[str, ...] = ()

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "UserRules":
        aliases, better = (tuple(stored.get(key, {}).items()) for key in ("aliases", "better"))
        return cls(aliases, better, tuple(stored.get("path_patterns", ())))


NO_USER_RULES = UserRules()


@lru_cache(maxsize=65536)
def bare_name(series: Series) -> str:
    """The key without the words that only repeat its split and dataset. A summary's keeps its split."""
    key, prefixes = series.raw_key, built_in_rules()["prefixes"]
    if series.split == "summary":
        word, _, rest = key.partition("_")
        return f"test_{rest}" if word == "predict" and rest else key
    if series.split == "train" and series.source_format == "trainer_state":
        # The Trainer puts no prefix on training keys, apart from its own running figures.
        return key.removeprefix("train_") if key in ("train_runtime", "train_tokens_per_second") else key
    for word in prefixes[series.split]:
        if key.startswith((f"{word}_", f"{word}/")):
            key = key[len(word) + 1 :] or key
            break
    if series.dataset != DEFAULT_DATASET:
        key = key.removeprefix(f"{series.dataset}_") or key
    return key


@lru_cache(maxsize=4096)
def trainer_of(series: tuple[Series, ...], args_class: str | None) -> str | None:
    rules = built_in_rules()
    for word, trainer in rules["trainer_by_class"].items():
        if args_class and word in args_class:
            return trainer
    names = {bare_name(one) for one in series if one.split != "summary"}
    for rule in rules["trainer_by_keys"]:
        if all(_any_matches(pattern, names) for pattern in rule["names"]):
            return rule["trainer"]
    return None


@lru_cache(maxsize=4096)
def wanted_names(
    series: tuple[Series, ...], trainer: str | None, user: UserRules = NO_USER_RULES
) -> tuple[str, ...]:
    """The name that the rules give each series of a run. Two may want the same."""
    bare = [bare_name(one) for one in series]
    rules = [
        rule
        for rule in built_in_rules()["aliases"]
        if trainer in rule.get("trainers", [trainer])
        and ("beside" not in rule or _any_matches(rule["beside"], bare))
    ]
    own = dict(user.aliases)

    def rename(one: Series, name: str) -> str:
        prefix = ""
        if one.split == "summary" and name not in own:
            prefix, name = _summary_prefix(name)
        if name in own:
            return prefix + own[name]
        for rule in rules:
            if one.source_format in rule.get("formats", [one.source_format]) and (
                match := re.fullmatch(rule["logged"], name)
            ):
                name = match.expand(rule["name"])
                break
        return prefix + own.get(name, name)

    return tuple(own.get(one.raw_key) or rename(one, name) for one, name in zip(series, bare, strict=True))


def metric_names(
    series: tuple[Series, ...], trainer: str | None, user: UserRules, overlap: Callable[[int, int], bool]
) -> tuple[str, ...]:
    """Final names. Keys that want one name share it unless `overlap` says that they meet at some step."""
    wanted = wanted_names(series, trainer, user)
    contests = _contests(series, wanted)
    if not contests:
        return wanted
    names = list(wanted)
    taken = {(one.split, one.dataset, name) for one, name in zip(series, wanted, strict=True)}
    for contest in contests:
        holders = [contest[0]]
        for index in contest[1:]:
            one = series[index]
            if not any(
                series[holder].raw_key != one.raw_key and overlap(holder, index) for holder in holders
            ):
                holders.append(index)
                continue
            fallbacks = (bare_name(one), one.raw_key, f"{one.raw_key} ({one.source_format})")
            names[index] = next((name for name in fallbacks if (*one[:2], name) not in taken), fallbacks[-1])
            taken.add((*one[:2], names[index]))
    return tuple(names)


@lru_cache(maxsize=4096)
def _contests(series: tuple[Series, ...], wanted: tuple[str, ...]) -> list[list[int]]:
    """Positions of the series that want the same name, the current spelling first."""
    groups: dict[tuple[str, str, str], list[int]] = {}
    for index, (one, name) in enumerate(zip(series, wanted, strict=True)):
        groups.setdefault((one.split, one.dataset, name), []).append(index)
    return [
        sorted(
            group, key=lambda i: (series[i].raw_key != name, bare_name(series[i]) != name, series[i].raw_key)
        )
        for (_, _, name), group in groups.items()
        if len(group) > 1
    ]


@lru_cache(maxsize=65536)
def better_direction(split: str, metric: str, trainer: str | None, user: UserRules) -> str | None:
    name = _summary_prefix(metric)[1] if split == "summary" else metric
    own = (
        better
        for glob, better in user.better
        if any(n == glob or fnmatchcase(n, glob) for n in (metric, name))
    )
    built_in = (
        rule["better"]
        for rule in built_in_rules()["better"]
        if trainer in rule.get("trainers", [trainer]) and re.fullmatch(rule["name"], name)
    )
    better = next(own, None) or next(built_in, "none")
    return None if better == "none" else better


def _summary_prefix(name: str) -> tuple[str, str]:
    word, _, rest = name.partition("_")
    return (f"{word}_", rest) if rest and word in ("train", "eval", "test") else ("", name)


def _any_matches(pattern: str, names: Iterable[str]) -> bool:
    return any(map(re.compile(pattern).fullmatch, names))
