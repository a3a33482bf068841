"""Which cells of a CSV file are numbers, with a decimal point or a decimal comma."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute

from ...warehouse.errors import BadFile
from ..points import Floats, Mask
from .csv_rows import Rows

# Its functions are made on import, so a type checker knows none of them.
pc: Any = pyarrow.compute

_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"
_NOT_LOGGED = r"(?i)^(na|n/a|#n/a|<na>|none|null|-|—|–)$"  # noqa: RUF001
_DECIMAL = r"(?i)^[+-]?(\d*|\d{{1,3}}(\{other}\d{{3}})+)\{mark}\d+(e[+-]?\d+)?$"
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d+)?$"
_SPACED = r"^[+-]?\d{1,3}([ '’\x{a0}\x{202f}]\d{3})+([.,]\d+)?$"  # noqa: RUF001


class Cells(NamedTuple):
    """Each with one row for each column of the file."""

    value: Floats
    is_number: Mask
    is_text: Mask


def read_cells(table: Rows) -> Cells:
    shape = len(table.rows), len(table.header)
    cells = pc.utf8_trim_whitespace(pa.array(table.rows, pa.large_list(pa.large_string())).flatten())
    logged = pc.not_equal(cells, "")
    try:
        value, is_number = pc.cast(pc.if_else(logged, cells, None), pa.float64()), logged
    except pa.ArrowInvalid:
        cells = _in_plain_notation(cells, table)
        logged = pc.and_not(logged, pc.match_substring_regex(cells, _NOT_LOGGED))
        is_number = pc.match_substring_regex(cells, _NUMBER)
        value = pc.cast(pc.utf8_ltrim(pc.if_else(is_number, cells, None), "+"), pa.float64())
    columns = value, is_number, pc.and_not(logged, is_number)
    return Cells(*(column.to_numpy(zero_copy_only=False).reshape(shape).T for column in columns))


def _in_plain_notation(cells: Any, table: Rows) -> Any:
    odd = pc.and_not(pc.not_equal(cells, ""), pc.match_substring_regex(cells, _NUMBER))
    texts = pc.filter(cells, odd)
    texts = pc.replace_substring_regex(pc.replace_substring(texts, "\u2212", "-"), "(?i)^true$", "1")
    texts = pc.replace_substring_regex(texts, "(?i)^false$", "0")
    spaced = pc.match_substring_regex(texts, _SPACED)
    texts = pc.if_else(spaced, pc.replace_substring_regex(texts, r"[^\d.,+-]", ""), texts)
    cells = pc.replace_with_mask(cells, odd, texts)
    if not pc.any(pc.match_substring_regex(texts, r"^[+-]?[\d.]*,[\d,.]+([eE][+-]?\d+)?$")).as_py():
        return cells

    def like(pattern: str, mark: str) -> Any:
        return pc.match_substring_regex(cells, pattern.format(mark=mark, other=",."[mark == ","]))

    # 0,5 and 1.234,5 have a decimal comma, while 1,234 may have either.
    comma, point = (pc.any(pc.and_not(like(_DECIMAL, m), like(_GROUPED, m))).as_py() for m in ",.")
    if not comma and not point and table.delimiter != ";":
        _refuse_ambiguous(like(_GROUPED, ","), table)
    if not comma and point:
        return pc.if_else(like(_GROUPED, ","), pc.replace_substring(cells, ",", ""), cells)
    if not point:
        cells = pc.if_else(like(_GROUPED, "."), pc.replace_substring(cells, ".", ""), cells)
    plain = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
    return pc.if_else(like(_DECIMAL, ","), plain, cells)


def _refuse_ambiguous(ambiguous: Any, table: Rows) -> None:
    for position in np.flatnonzero(ambiguous.to_numpy(zero_copy_only=False))[:1].tolist():
        row, column = divmod(position, len(table.header))
        raise BadFile(
            f"has {table.rows[row][column].strip()} in line {table.lines[row]}, where the comma may mark "
            "decimals or thousands. Save it with decimal points and no thousands separators."
        )
