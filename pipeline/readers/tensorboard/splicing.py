"""Joining the first records of an event file to its last."""

from io import BytesIO
from itertools import dropwhile

from .messages import read_event
from .records import RecordFile

# A record's length and its checksum come before the payload, and another checksum after it.
_BEFORE, _AFTER = 12, 4


def spliced(first: bytes, last: bytes) -> bytes | None:
    """Cut where the step changes, since the scalars of one step are read together."""
    end, start = _of_next_step(first, _payloads(first)[::-1]), _of_next_step(last, _payloads(last))
    return first[: end[1] + _AFTER] + last[start[0] - _BEFORE :] if end and start else None


def _payloads(data: bytes) -> list[tuple[int, int]]:
    """Bytes before the first whole record are stepped over, as damage is."""
    block = next(iter(RecordFile(BytesIO(data), len(data))), None)
    return list(zip(block.starts.tolist(), block.stops.tolist(), strict=True)) if block else []


def _of_next_step(data: bytes, payloads: list[tuple[int, int]]) -> tuple[int, int] | None:
    """The first with another step than the first has, else that one."""
    if not payloads:
        return None
    step = read_event(data, *payloads[0])[1]
    return next(dropwhile(lambda span: read_event(data, *span)[1] == step, payloads), payloads[0])
