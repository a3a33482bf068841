"""How much a parameter file may hold. Real ones are a few kilobytes, a few levels deep."""

from ...warehouse.errors import BadFile

# Bytes of the file or of the pickle inside it, and characters once references are written out.
MAX_BYTES = 16 * 2**20
# A classifier with 22,000 labels has about 90,000 keys and values.
MAX_VALUES = 250_000
MAX_DEPTH = 100

_FIX = "which is beyond the limit for parameters; move the bulky data out of it, or exclude the file"


def too_large() -> BadFile:
    return BadFile(f"holds more than {MAX_BYTES // 2**20} MiB, {_FIX}")


def too_many_values() -> BadFile:
    return BadFile(f"holds more than {MAX_VALUES:,} values, {_FIX}")


def too_deep() -> BadFile:
    return BadFile(f"is nested more than {MAX_DEPTH} levels deep, {_FIX}")
