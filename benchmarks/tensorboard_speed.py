"""Writes the event file on which loading is timed against tbparse.

python benchmarks/tensorboard_speed.py FOLDER [SCALARS]
"""

import random
import struct
import sys
from pathlib import Path

import google_crc32c

TAGS = (
    *("train/loss", "train/grad_norm", "train/learning_rate", "train/accuracy", "train/entropy"),
    *("train/reward", "train/kl", "perf/tokens_per_second", "perf/step_time", "perf/memory_gb"),
)
_START = 1_700_000_000


def write_event_file(folder: Path, scalars: int = 1_000_000, seed: int = 0) -> Path:
    """One scalar to an event, as PyTorch's add_scalar writes them."""
    folder.mkdir(parents=True, exist_ok=True)
    path, values = folder / f"events.out.tfevents.{_START}.benchmark.1.0", random.Random(seed)
    with path.open("wb") as file:
        file.write(record(b"\x09" + struct.pack("<d", _START) + field(3, b"brain.Event:2")))
        for index in range(scalars):
            step, tag = divmod(index, len(TAGS))
            value = field(1, TAGS[tag].encode()) + b"\x15" + struct.pack("<f", values.random())
            when = b"\x09" + struct.pack("<d", _START + index / 100) + b"\x10" + varint(step + 1)
            file.write(record(when + field(5, field(1, value))))
    return path


def record(payload: bytes) -> bytes:
    length = struct.pack("<Q", len(payload))
    return length + _checksum(length) + payload + _checksum(payload)


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def field(number: int, content: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(content)) + content


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


if __name__ == "__main__":
    write_event_file(Path(sys.argv[1]), *map(int, sys.argv[2:3]))
