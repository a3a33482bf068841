"""Event files and W&B files with changed protobuf fields, under checksums that are right."""

import math
import random
import struct
import zlib
from functools import cache

import event_files as events
import wandb_files as wandb
from event_files import field, varint
from lakes import FIXTURES
from text_logs import damaged
from trainer_logs import entries

# What a repeated part grows to. Work that is quadratic in it takes minutes.
BULK = 250_000

INTEGERS = [0, 1, 2, 7, 14, 19, 23, 127, 128, 2**31, 2**32, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1]
FLOATS = [0.0, -0.0, -1.0, 0.5, 5e-324, 1e-40, 3e38, 1e19, 1e308, -1e308, math.inf, -math.inf, math.nan]
_KEYS = "_step _timestamp _runtime _type _wandb epoch step loss train/epoch train/global_step eval/runtime"
_KEYS += " train/train_runtime train/total_flos hp_metric hparams scalars args/text_summary max_steps * / a/*"
_JSON = 'null true NaN -Infinity 1e999 -1 0.5 1e-320 9223372036854775808 "5" "\\ud800" [] {} [1,[2]] 1,2 {"'
_JSON += (
    ' {"_type":1} {"a":{"b":1},"a/b":2} {"value":[]} {"max_steps":1e999,"logging_steps":0,"output_dir":1}'
)
TEXTS = [*map(str.encode, f"{_KEYS} {_JSON}".split()), b"", b"\0", b"\xff", b"\xed\xa0\x80", b"9" * 5000]
TEXTS += [b"[" * 5000, b'{"a":' * 150 + b"1" + b"}" * 150, b"\0session start", b"_hparams_/session_end_info"]

_WANDB_BLOCK = 32768


def event_file(rng):
    records = _mutated(rng.choice(_event_samples()), rng)
    framed = list(map(events.record, records))
    if rng.random() < 0.1:  # a header that promises anything, and is right in itself
        length = struct.pack("<Q", rng.choice([*INTEGERS, BULK // 2]))
        header = events.record(length)[12:]
        framed.insert(rng.randint(0, len(framed)), header * rng.choice([1, 1, BULK // 12]))
    return _sometimes_damaged(b"".join(framed), rng)


def wandb_file(rng):
    chunks = []
    for record in _mutated(rng.choice(_wandb_samples()), rng):
        chunks.append((record, rng.randrange(6) if rng.random() < 0.005 else None))
    return _sometimes_damaged(in_wandb_blocks(chunks, rng.randrange(2)), rng)


def in_wandb_blocks(records, version=0):
    """Each record comes with None, or with a kind for its chunks that may be wrong."""
    data = bytearray(b":W&B\xe1\xbe" + bytes([version]))
    for record, forced in records:
        is_first = True
        while is_first or record:
            if (room := -len(data) % _WANDB_BLOCK or _WANDB_BLOCK) < 7:
                data += bytes(room)
                continue
            piece, record = record[: room - 7], record[room - 7 :]
            kind = forced if forced is not None else [[4, 3], [1, 2]][is_first][bool(record)]
            data += struct.pack("<IHB", zlib.crc32(bytes([kind]) + piece), len(piece), kind) + piece
            is_first = False
    return bytes(data)


def _sometimes_damaged(data, rng):
    return damaged(data, rng) if rng.random() < 0.15 else data


def _mutated(sample, rng):
    start = rng.randrange(len(sample))
    records = sample[: min(start, 8)] + sample[start : start + rng.choice([5, 30, 100])]
    for _ in range(rng.choice([1, 2, 4, 12])):
        at, chance = rng.randrange(len(records)), rng.random()
        if chance < 0.1:
            records.insert(at, rng.choice(sample))
        elif chance < 0.2:  # enough alike for the path that reads them as a matrix
            records[at:at] = [_changed(records[at], rng, may_grow=False)] * 20
        elif chance < 0.25:  # the same change to many, as odd values that agree get further than one alone
            seed = rng.random()
            records[at : at + 40] = [
                _changed(one, random.Random(seed), False) for one in records[at : at + 40]
            ]
        elif chance < 0.252:
            records[at:at] = _many(records[at], rng)
        else:
            records[at] = _changed(records[at], rng, may_grow=len(records[at]) < 10_000)
    return records


def _many(message, rng):
    """Copies up to the bulk, which are all the same or have a number in each text."""
    count = BULK // (len(message) + 16)
    return [_numbered(message, n) for n in range(count)] if rng.random() < 0.6 else [message] * count


def _numbered(message, number):
    if not (fields := _fields(message)):
        return message + b"%d" % number
    return b"".join(
        _encoded(key, _numbered(value, number) if key in (0x0A, 0x12, 0x2A, 0x62, 0x1A) else value)
        for key, value in fields
    )


def _changed(message, rng, may_grow):
    """With one field changed, at any depth."""
    if not (fields := _fields(message)):
        return rng.choice(TEXTS) if rng.random() < 0.8 else damaged(message, rng)
    at, chance = rng.randrange(len(fields)), rng.random()
    key, value = fields[at]
    if chance < 0.05:
        new = b""
    elif chance < 0.1:
        new = _encoded(rng.randrange(1, 20) << 3 | key & 7, value)
    elif chance < 0.15:  # another wire type, or a length that is wrong
        new = varint(key & ~7 | rng.randrange(8)) + varint(rng.choice(INTEGERS)) + value
    elif chance < 0.152 and may_grow:
        new = b"".join(_many(_encoded(key, value), rng))
    elif key & 7 == 2:
        new = field(key >> 3, _changed(value, rng, may_grow))
    elif key & 7 == 0:
        new = _encoded(key, varint(rng.choice(INTEGERS)))
    else:
        number = struct.pack("<d", rng.choice(FLOATS))
        new = _encoded(key, number if key & 7 == 1 else rng.choice([number[4:], rng.randbytes(4)]))
    return b"".join(new if place == at else _encoded(*one) for place, one in enumerate(fields))


def _encoded(key, value):
    return field(key >> 3, value) if key & 7 == 2 else varint(key) + value


def _fields(message):
    """Each field's key and bytes, or None if this is no message."""
    found, at = [], 0
    while at < len(message):
        key, at = _varint_at(message, at)
        number, after = _varint_at(message, at)
        spans = {0: (at, after), 1: (at, at + 8), 2: (after, after + number), 5: (at, at + 4)}
        start, at = spans.get(key & 7, (0, math.inf))
        if at > len(message) or key < 8:
            return None
        found.append((key, message[start:at]))
    return found


def _varint_at(data, start):
    stop = next((at for at in range(start, min(start + 10, len(data))) if data[at] < 0x80), start + 10) + 1
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data[start:stop])), stop


@cache
def _event_samples():
    files = [path.read_bytes() for path in sorted((FIXTURES / "tensorboard").rglob("*tfevents*"))]
    history = [*entries(6), {"eval_loss": 1.0, "eval_runtime": 2.0, "epoch": 0.06, "step": 6}]
    history.append({"train_runtime": 9.0, "total_flos": 1.0, "train_loss": 0.5, "epoch": 0.06, "step": 6})
    purge = events.record(b"\x10\x02" + field(7, b"\x08\x01"))
    by_hand = [(step, {"loss": 1 / step, "epoch": step // 2, "hp_metric": -1}) for step in range(1, 6)]
    files += [events.trainer_bytes(history, max_steps=6), (events.scalar_bytes(by_hand) + purge) * 2] * 3
    return [list(_payloads(data)) for data in files]


def _payloads(data):
    at = 0
    while at < len(data):
        (length,) = struct.unpack_from("<Q", data, at)
        yield data[at + 12 : at + 12 + length]
        at += length + 16


@cache
def _wandb_samples():
    files = [path.read_bytes() for path in sorted((FIXTURES / "wandb").rglob("*.wandb"))]
    typed = [b"\x18\x00", b"\x20\x01", b"\x28\x03", b"\x31" + bytes(8), field(7, "a"), field(8, "[1]")]
    made_up = [
        wandb.message(17, wandb.message(1, "id"), wandb.message(4, *wandb.items({"a": {"b": 1}}))),
        wandb.define("val/*", "iter"),
        *wandb.rows([{"val/loss": 0.5, "iter": 10 * n, "m": {"_type": "x"}, "epoch": n} for n in range(3)]),
        field(2, b"".join(field(1, field(1, f"k{n}") + value) for n, value in enumerate(typed))),
        field(2, field(1, field(2, "image") + field(2, "_type") + field(16, '"image-file"'))),
        wandb.message(3, *wandb.items({"best": {"loss": 1}})),
    ]
    return [list(_whole_records(data)) for data in files] + [made_up] * 5


def _whole_records(data):
    """Those of the first block that hold what is read."""
    at = 7
    while at + 7 <= min(len(data), _WANDB_BLOCK):
        _, length, kind = struct.unpack_from("<IHB", data, at)
        record, at = data[at + 7 : at + 7 + length], at + 7 + length
        if kind == 1 and any(key >> 3 in (2, 3, 5, 12, 17, 18, 26) for key, _ in _fields(record)):
            yield record
