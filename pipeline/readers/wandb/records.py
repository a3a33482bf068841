"""The records of a .wandb file: protobuf messages, in the block format of LevelDB's logs."""

import struct
import zlib
from collections.abc import Iterator
from functools import cache
from typing import Any, BinaryIO

MAGIC = b":W&B\xe1\xbe"
HEADER = MAGIC + b"\0"
# Version 1 may have typed values in its history.
HEADERS = (HEADER, MAGIC + b"\1")

BLOCK = 32768
CHUNK = struct.Struct("<IHB")  # checksum, length, kind
FULL, FIRST, MIDDLE, LAST = 1, 2, 3, 4

# The fields that are read, as `number name type`; a type with a * repeats. Console output, system metrics
# and all about machine and user but the count of GPUs are other fields, so they are never decoded.
_MESSAGES = {
    "Record": "2 history History, 3 summary Changes, 5 config Changes, 12 metric Metric, 17 run Run, "
    "18 exit Exit, 26 environment Environment",
    "Environment": "19 gpu_count uint32",
    "History": "1 item Logged*, 2 step Step",
    "Logged": "1 key bytes, 2 nested_key bytes*, 3 none int32, 4 boolean bool, 5 integer sint64, "
    "6 number double, 7 text bytes, 8 json bytes, 16 value_json bytes",
    "Step": "1 num int64",
    "Item": "1 key bytes, 2 nested_key bytes*, 3 latest_from_history bool, 16 value_json bytes",
    "Changes": "1 update Item*, 2 remove Item*",
    "Metric": "1 name bytes, 2 glob_name bytes, 4 step_metric bytes, 7 summary bytes",
    "Run": "1 run_id bytes, 3 project bytes, 4 config Changes, 8 display_name bytes, 17 start_time Time",
    "Time": "1 seconds int64, 2 nanos int32",
    "Exit": "1 exit_code int32, 3 not_complete bool",
}


class RecordFile:
    """Yields the whole records. A cut last one is no damage: a live file is written block by block."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        # Where the first damaged record lies.
        self.damaged_at: int | None = None

    def __iter__(self) -> Iterator[Any]:
        from google.protobuf.message import DecodeError

        parse = _record_class().FromString
        pieces: list[bytes] = []
        for offset, kind, data in self._chunks():
            if kind not in (FULL, FIRST, MIDDLE, LAST) or bool(pieces) != (kind in (MIDDLE, LAST)):
                self._note_damage(offset)
                pieces = []
                if kind not in (FULL, FIRST):
                    continue
            pieces.append(data)
            if kind in (FULL, LAST):
                try:
                    yield parse(b"".join(pieces))
                except DecodeError:
                    self._note_damage(offset)
                pieces = []

    def _chunks(self) -> Iterator[tuple[int, int, bytes]]:
        """Offset, kind and content. The kind of a chunk that fails its checksum is 0."""
        start, position = 0, len(HEADER)
        while block := self._file.read(BLOCK):
            while position + CHUNK.size <= len(block):
                checksum, length, kind = CHUNK.unpack_from(block, position)
                end = position + CHUNK.size + length
                if len(block) < end <= BLOCK:
                    return
                if zlib.crc32(block[position + CHUNK.size - 1 : end]) == checksum:
                    yield start + position, kind, block[position + CHUNK.size : end]
                elif kind or position == 0 or block[position:].strip(b"\0"):
                    yield start + position, 0, b""
                    # Its length may be right. If not, what follows fails too, up to the next block.
                    end = end if length else BLOCK
                else:
                    break  # padding
                position = end
            start, position = start + BLOCK, 0

    def _note_damage(self, offset: int) -> None:
        if self.damaged_at is None:
            self.damaged_at = offset


@cache
def _record_class() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    # In proto2, a field that is 0 can be told from one that is absent.
    schema = descriptor_pb2.FileDescriptorProto(name="wandb.proto", syntax="proto2")
    for name, fields in _MESSAGES.items():
        message = schema.message_type.add(name=name)
        for number, field_name, kind in map(str.split, fields.split(",")):
            label = field.LABEL_REPEATED if kind.endswith("*") else field.LABEL_OPTIONAL
            added = message.field.add(name=field_name, number=int(number), label=label)
            if (kind := kind.rstrip("*")) in _MESSAGES:
                added.type, added.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                added.type = field.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()  # of its own, so that it cannot clash with wandb's
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Record"))
