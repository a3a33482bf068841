"""Reads what `torch.save` wrote by following the pickle's opcodes. Nothing it names is imported or called."""

import io
import pickle
import pickletools
import zipfile
import zlib
from typing import Any

from ...warehouse.errors import BadFile
from .limits import MAX_BYTES, MAX_VALUES, too_large, too_many_values
from .saved_object import SavedObject, SavedSet

# Before PyTorch 1.6 the file was a row of pickles: this number, a version, system facts, then the object.
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C

_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
_LITERAL_TYPES = {"int", "int_or_bool", "float", "str", "bytes", "bytes_or_str", "bytearray"}
_LITERALS = {
    opcode.name
    for opcode in pickletools.opcodes
    if opcode.arg and opcode.stack_after and opcode.stack_after[0].name in _LITERAL_TYPES
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_EMPTY = {"EMPTY_DICT": dict, "EMPTY_LIST": list, "EMPTY_TUPLE": list, "EMPTY_SET": SavedSet}
_TUPLE_SIZES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, EOFError, OSError)
# zipfile raises RuntimeError for an encrypted member.
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, RuntimeError)


def load_torch_pickle(data: bytes) -> Any:
    """The saved object as plain values and `SavedObject`s. Tuples come back as lists."""
    if not data.startswith((b"PK", b"\x80")):
        raise BadFile("is not a file that torch.save wrote; restore the original, or exclude the file")
    try:
        stream = io.BytesIO(_unzip(data) if data.startswith(b"PK") else data)
        saved = _follow(stream)
        if saved == _LEGACY_MAGIC:
            for _ in range(3):
                saved = _follow(stream)
        return saved
    except _DAMAGE + _ZIP_DAMAGE:
        # The cause is left out because it can quote the file, credentials included.
        raise BadFile("is half-written or damaged; load again once it is saved, or copy it again") from None


def _unzip(data: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        member = next((m for m in archive.infolist() if m.filename.rpartition("/")[2] == "data.pkl"), None)
        # Other compression methods cannot be unpacked with a bound on memory.
        if member is None or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadFile("is a zip that torch.save did not write; restore the original, or exclude the file")
        if member.file_size > MAX_BYTES:
            raise too_large()
        with archive.open(member) as pickled:
            return pickled.read(MAX_BYTES)


def _follow(stream: io.BytesIO) -> Any:
    stack: list[Any] = []
    below_marks: list[list[Any]] = []
    memo: dict[Any, Any] = {}
    read = stream.read
    for _ in range(MAX_VALUES):
        code = read(1)
        # Three quarters of the opcodes are these two; decoding them here halves the time.
        if code == pickle.BINPUT:
            memo[read(1)[0]] = stack[-1]
            continue
        if code == pickle.BINUNICODE:
            stack.append(read(int.from_bytes(read(4), "little")).decode("utf-8", "surrogatepass"))
            continue
        opcode = _OPCODES[code]
        op, arg = opcode.name, opcode.arg and opcode.arg.reader(stream)
        if op in _CONSTANTS:
            stack.append(_CONSTANTS[op])
        elif op in _LITERALS:
            stack.append(arg)
        elif op in ("BINGET", "LONG_BINGET"):
            stack.append(memo[arg])
        elif op in ("LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if arg is None else arg] = stack[-1]
        elif op == "MARK":
            below_marks.append(stack)
            stack = []
        elif op == "STOP":
            return stack.pop()
        elif pickletools.markobject in opcode.stack_before:
            marked, stack = stack, below_marks.pop()
            _apply_to_marked(op, marked, stack)
        else:
            _apply(op, arg, stack)
    raise too_many_values()


def _apply_to_marked(op: str, marked: list[Any], stack: list[Any]) -> None:
    match op:
        case "SETITEMS":
            _set_entries(stack[-1], marked)
        case "APPENDS" | "ADDITEMS":
            target = stack[-1]
            (target.items if isinstance(target, SavedObject) else target).extend(marked)
        case "TUPLE" | "LIST":
            stack.append(marked)
        case "FROZENSET":
            stack.append(SavedSet(marked))
        case "POP_MARK":
            pass
        case _:
            raise _unsupported(op)


def _apply(op: str, arg: Any, stack: list[Any]) -> None:
    match op:
        case "GLOBAL":
            stack.append(SavedObject(arg[:400].replace(" ", ".")))
        case "STACK_GLOBAL":
            name, module = stack.pop(), stack.pop()
            stack.append(SavedObject(module[:200] + "." + name[:200]))
        case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
            keywords = stack.pop() if op == "NEWOBJ_EX" else None
            args = stack.pop()
            stack.append(_record_call(stack.pop(), args, keywords))
        case "BUILD":
            state = stack.pop()
            stack[-1].state = state
        case "SETITEM":
            value, key = stack.pop(), stack.pop()
            _set_entries(stack[-1], [key, value])
        case "APPEND":
            _apply_to_marked("APPENDS", [stack.pop()], stack)
        case "BINPERSID":  # a tensor's numbers, which lie outside the pickle
            stack[-1] = SavedObject("torch.Storage")
        case "POP":
            stack.pop()
        case "PROTO" | "FRAME":
            pass
        case _ if op in _EMPTY:
            stack.append(_EMPTY[op]())
        case _ if op in _TUPLE_SIZES:
            stack.append([stack.pop() for _ in range(_TUPLE_SIZES[op])][::-1])
        case _:
            raise _unsupported(op)


def _record_call(callee: SavedObject, args: Any, keywords: Any) -> SavedObject:
    if not isinstance(args, list):
        raise TypeError("arguments are not a tuple")
    if callee.name in ("copyreg._reconstructor", "copy_reg._reconstructor"):
        real_class, _base, content = args
        return SavedObject(real_class.name, [] if content is None else [content])
    return SavedObject(callee.name, args, keywords)


def _set_entries(target: Any, keys_and_values: list[Any]) -> None:
    entries = target.entries if isinstance(target, SavedObject) else target
    if not isinstance(entries, dict):
        raise TypeError("not a mapping")
    for key, value in zip(keys_and_values[::2], keys_and_values[1::2], strict=True):
        # Only text is hashed. Any other key is wrapped, and so compared by identity.
        entries[key if isinstance(key, (str, SavedObject)) else SavedObject("None", [key])] = value


def _unsupported(op: str) -> BadFile:
    return BadFile(f"uses the pickle opcode {op}, which torch.save does not; save it again with torch.save")
