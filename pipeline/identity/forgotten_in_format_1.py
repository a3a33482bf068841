"""Knowing a log by the hashes that format 1 kept of a forgotten run, once it had dropped its points.

The arithmetic is that of release 0.1, and must stay as it is.
"""

import re
import zlib
from collections.abc import Collection

import numpy as np

from .logs import RunLog

_TIMING = re.compile(
    r"(?:^|[_/ .])(?:runtime|time|timing|timestamp|per_second|per_sec|speed|throughput|seconds"
    r"|elapsed|eta|eps|fps|mem|memory|perf|profiling)(?:$|[_/ .(])",
    re.IGNORECASE,
)


def opens_with(log: RunLog, hashes: Collection[int]) -> bool:
    """The hashes are of a launch's first points, or one of a state's first entries taken together."""
    rows, series = log.points.rows.sort("entry", maintain_order=True), log.points.series
    index, step, entry = (rows[name].to_numpy() for name in ("series", "step", "entry"))
    logged = rows["value"].to_numpy()
    value = np.where(np.isnan(logged), np.nan, logged + 0.0).view(np.uint64)
    texts = ["\0".join(one[:3]).encode() for one in series]
    salts = _mix(np.array([zlib.crc32(text) << 32 | zlib.adler32(text) for text in texts], np.uint64))
    points = _mix((salts[index] + _mix(step.astype(np.uint64))) ^ value)
    times = (rows["wall_time"].to_numpy() / 1e6).view(np.uint64)
    known = [points, _mix(_mix(times) + logged.view(np.uint64))]
    for splits in (("train",), ("eval", "test", "summary")):
        telling = np.array([one.split in splits and not _TIMING.search(one.raw_key) for one in series])
        known.append((points * telling[index]).cumsum()[np.append(entry[1:] != entry[:-1], True)])
    return bool(np.isin(np.array(list(hashes), np.uint64), np.concatenate(known)).all())


def _mix(bits: np.ndarray) -> np.ndarray:
    mixed = (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E37_79B9_7F4A_7C15)
    return (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58_476D_1CE4_E5B9)
