"""What torch.save writes, with changed opcodes, in a zip whose checksums are right."""

import argparse
import collections
import datetime
import io
import pickle
import pickletools
import zipfile
from functools import cache
from itertools import pairwise
from pathlib import PurePosixPath

from lakes import EXAMPLES
from mutated_records import BULK, FLOATS, INTEGERS
from text_logs import damaged

_CLASSES = "set frozenset OrderedDict getattr encode device timedelta PosixPath dict PartialState Secret date"
_TEXTS = [
    "",
    "_n_gpu",
    "distributed_state",
    "num_processes",
    "target_modules",
    "name",
    "value",
    "PATH",
    "HOME",
]
_TEXTS += ["hub_token", "\ud800", "\0", "[" * 2000, '{"a": 1e999, "token": "x"}', "--password", "a" * 50_000]
_VALUES = [
    *_TEXTS,
    *INTEGERS,
    *FLOATS,
    -(10**400),
    1 << 20_000,
    b"\xff",
    bytearray(b"a"),
    {1: 2},
    [[1, 2]],
    {1},
]


def training_arguments(rng):
    sample = rng.choice(_samples())
    opcodes = list(sample)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, chance = rng.randrange(1, len(opcodes)), rng.random()
        if chance < 0.6:  # the stack stays in order, so that the value reaches those who use it
            at = rng.choice([at for at, one in enumerate(opcodes) if one[:1] in b"XKG\x8c\x88\x89N"])
            opcodes[at] = _value(rng, 3)
        elif chance < 0.7:
            opcodes[at] = rng.choice([b"", rng.choice(sample)])
        elif chance < 0.99:  # any opcode, with any length or index
            argument = rng.choice(INTEGERS).to_bytes(8, "little")[: rng.choice([0, 1, 4, 8])]
            opcodes.insert(at, rng.choice(pickletools.opcodes).code.encode("latin-1") + argument)
        else:
            part = b"".join(opcodes[at : at + rng.randint(1, 4)]) or b"("
            opcodes.insert(at, part * (BULK // len(part)))
    data = b"".join(opcodes)
    if rng.random() < 0.7:
        data = _zipped(data, rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]))
    if rng.random() < 0.15:  # the zip's directory is in its last bytes
        at = rng.choice([0, max(len(data) - 100, 0)]) + rng.randrange(100)
        data = data[:at] + rng.choice([b"\xff", b"\0", b"\xff" * 4, rng.randbytes(2)]) + data[at + 1 :]
    return damaged(data, rng) if rng.random() < 0.05 else data


def _value(rng, depth):
    """Opcodes that leave one value on the stack."""
    chance = rng.random()
    if chance < 0.45 or not depth:
        return pickle.dumps(rng.choice(_VALUES), 2)[2:-1]
    if chance < 0.55:
        return b"h" + bytes([rng.randrange(12)])  # an earlier one, or one that is being built
    first, second = _value(rng, depth - 1), _value(rng, depth - 1)
    if chance < 0.555:  # a memo bomb, or only a deep nest
        return first + rng.choice([b"q\xffh\xff\x86", b"\x85"]) * rng.choice([12, 60, 5000])
    if chance < 0.7:
        return rng.choice([b"(%b%bt", b"(%b%b\x91", b"}%b%bs"]) % (first, second)
    arguments = b"".join([first, second, b"K\x01"][: rng.randrange(4)])
    call = b"ctransformers.x\n%b\n(%btR" % (rng.choice(_CLASSES.split()).encode(), arguments)
    return call + rng.choice([b"", b"", second + b"b", second + b"a", first + second + b"s"])


def _zipped(pickled, compression):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("training_args/data.pkl"), pickled, compression)
    return buffer.getvalue()


@cache
def _samples():
    with zipfile.ZipFile(EXAMPLES / "sft" / "training_args.bin") as archive:
        real = archive.read(next(name for name in archive.namelist() if name.endswith("data.pkl")))
    small = argparse.Namespace(
        lr=1e-5,
        target_modules=["q", "v"],
        _n_gpu=1,
        distributed_state=argparse.Namespace(num_processes=8),
        output_dir=PurePosixPath("out/a"),
        timeout=datetime.timedelta(1),
        options=collections.OrderedDict(name="token", value="plain"),
    )
    pickles = [real, *(pickle.dumps(small, protocol) for protocol in (2, 4, 5))]
    starts = [[start for _, _, start in pickletools.genops(data)] for data in pickles]
    return [[data[a:b] for a, b in pairwise([*own, None])] for data, own in zip(pickles, starts, strict=True)]
