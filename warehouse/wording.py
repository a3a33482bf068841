"""Counts and lists of names, as messages spell them."""

import difflib
from collections.abc import Iterable, Sequence


def counted(number: int, noun: str) -> str:
    """The number with its noun, as in "1 run" and "1,200 runs"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    """The first names and a count of the rest, as in "a, b and 3 more"."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def nearest(wanted: str, known: Iterable[str]) -> list[str]:
    """The few names that a mistyped one may have meant, and never itself."""
    names = sorted(set(known) - {wanted}, key=lambda name: (len(name), name))
    close = difflib.get_close_matches(wanted.lower(), names, cutoff=0.7)
    holding = [name for name in names if wanted.lower() in name.lower()]
    return list(dict.fromkeys([*close, *holding]))[:4] or difflib.get_close_matches(wanted, names)
