"""The inert record of a Python object that a pickle or a YAML tag describes."""

import posixpath
from dataclasses import dataclass, field
from typing import Any

_RUNTIME_CLASSES = {"PartialState", "AcceleratorState", "Accelerator", "_Environ"}
_MAPPINGS = {"dict", "OrderedDict", "defaultdict"}


@dataclass(eq=False, repr=False, slots=True)
class SavedObject:
    """A dotted name, and what the file would have passed to it. The name is never looked up."""

    name: str
    args: list[Any] | None = None  # None: the class or function itself, not a call of it
    state: Any = None
    entries: dict[Any, Any] = field(default_factory=dict)
    items: list[Any] = field(default_factory=list)

    @property
    def class_name(self) -> str:
        return self.name.rpartition(".")[2]

    def attributes(self) -> dict[Any, Any]:
        # A class with __slots__ saves a pair of mappings.
        parts = self.state if isinstance(self.state, list) else [self.state]
        merged: dict[Any, Any] = {}
        for part in parts[:2]:
            if isinstance(part, dict):
                merged.update(part)
        return merged | self.entries

    def public_attributes(self) -> dict[Any, Any]:
        return {
            key: value
            for key, value in self.attributes().items()
            if not (isinstance(key, str) and key.startswith("_"))
            and not (isinstance(value, SavedObject) and value.class_name in _RUNTIME_CLASSES)
        }

    def value(self) -> Any:
        """What the object means as a parameter; its name, where it has nothing better to show."""
        kind, args = self.class_name, self.args
        if args is None or kind in _RUNTIME_CLASSES or "Secret" in kind:
            return self.name
        if attributes := self.public_attributes():
            return attributes
        if self.items:
            return self.items
        match kind, args:
            case "set" | "frozenset", [list() as members]:
                return SavedSet(members)
            case "OrderedDict", [list() as pairs] if all(_is_entry(pair) for pair in pairs):
                return dict(pairs)
            case "getattr", [SavedObject() as owner, str() as member]:
                # Some Python versions save an enum by its member's name: SchedulerType.COSINE is "cosine".
                is_lower_case = owner.name.startswith(("transformers.", "trl.")) and member.isupper()
                return member.lower() if is_lower_case else member
            case "encode", [str() as text, _]:  # bytes, in pickle protocol 2
                return text
            case "device", [str() as device, int() as index]:
                return f"{device}:{index}"
            case "timedelta", [int(), int(), int()]:
                return dict(zip(("days", "seconds", "microseconds"), args, strict=True))
            case _, [_, *_] if kind.endswith("Path") and all(isinstance(part, str) for part in args):
                # Joining is bounded here, since one long part may be referred to many times.
                return posixpath.join(*args) if len(args) < 100 and max(map(len, args)) < 4096 else args
            case _, [str() | int() | float() | list() | dict() as only] if kind != "date":  # enums, mostly
                return only
        if kind in _MAPPINGS:
            return {}
        return [] if kind in ("set", "frozenset") else self.name


class SavedSet(list[Any]):
    """A set's members, unhashed: hashing what a file describes can take exponential time."""


def _is_entry(pair: Any) -> bool:
    return isinstance(pair, list) and len(pair) == 2 and isinstance(pair[0], str)
