"""Compressed and rotated copies of text files, which readers see as the plain file."""

import io
import re
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import pyarrow as pa

from ...warehouse.errors import BadFile
from .files import MAX_FILE_BYTES, SourceFile, fields_of, name_of, reject_lfs_pointer

_PACKED = re.compile(
    r"(?P<plain>.+\.(?:(?:nd)?json|jsonl|[ct]sv|txt|log|out|err|yaml|md|bin))"
    r"(?:\.\d{1,2})?(?:\.(?P<ending>gz|zst|zstd))?",
    re.IGNORECASE | re.DOTALL,
)
_LAST_CHARACTERS = tuple("0123456789ztdZTD")
_CODECS = {"gz": "gzip", "zst": "zstd", "zstd": "zstd"}
_PIECE_BYTES = 16 * 1024**2


def plain_name(name: str) -> str:
    """`train.log` for `train.log.gz` and `train.log.2.zst`. Any other name stays as it is."""
    found = name.endswith(_LAST_CHARACTERS) and _PACKED.fullmatch(name)
    return found["plain"] if found else name


def unpacked(file: SourceFile) -> SourceFile:
    """The file under its plain name, with what it unpacks to. Path and size stay those on disk."""
    found = _PACKED.fullmatch(file.name)
    codec = _CODECS.get((found["ending"] or "").lower()) if found else None
    return Unpacked(**fields_of(file), packed=file, codec=codec)


@dataclass(frozen=True, slots=True)
class Unpacked(SourceFile):
    packed: SourceFile = field(kw_only=True)
    codec: str | None = field(kw_only=True)

    @property
    def name(self) -> str:
        return plain_name(name_of(self.path))

    def open(self) -> BinaryIO:
        opened = self.packed.open()
        return io.BufferedReader(_Unpacking(opened, self.codec)) if self.codec else opened

    def read(self, limit: int = MAX_FILE_BYTES) -> bytes:
        data = io.BytesIO()
        with self.open() as file:
            while piece := file.read(_PIECE_BYTES):
                if data.tell() + len(piece) > limit:
                    raise BadFile(f"unpacks to over the limit of {limit:,} bytes. Split it or exclude it.")
                data.write(piece)
        reject_lfs_pointer(content := data.getvalue())
        return content


class _Unpacking(io.RawIOBase):
    def __init__(self, packed: BinaryIO, codec: str) -> None:
        self._packed, self._codec = packed, codec
        self._stream = pa.CompressedInputStream(packed, codec)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._stream.readinto(buffer)
        except OSError as error:
            if error.errno:  # the file system's, which may pass
                raise
            self._packed.seek(0)
            reject_lfs_pointer(self._packed.read(64))
            raise BadFile(
                f"is no whole {self._codec} file ({error}). If it is still being written, the next load "
                "reads it. If not, unpack what you can of it, or exclude it."
            ) from None

    def close(self) -> None:
        self._stream.close()
        super().close()
