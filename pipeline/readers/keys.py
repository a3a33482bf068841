"""The split and dataset of a key, in formats where the key itself tells them."""

import re

from ..naming import built_in_rules
from ..points import DEFAULT_DATASET, Series


def series_of(raw_key: str, source_format: str, split: str = "train") -> Series:
    """`split` is what the file or the record implies, for a key that names none."""
    word = re.split("[_/]", raw_key)[0]
    named = (
        name for name, words in built_in_rules()["prefixes"].items() if word in words and word != raw_key
    )
    return Series(next(named, split), DEFAULT_DATASET, raw_key, source_format)
