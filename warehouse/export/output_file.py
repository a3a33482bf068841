"""Writing to a file that the user named."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import RunlakeError
from ..roots import Root


@contextmanager
def replacing(output: str, warehouse: Root) -> Iterator[Path]:
    """Gives a draft that then replaces the file whole, so neither a failure nor a reader meets half of it."""
    path = Path(os.path.realpath(os.path.expanduser(output)))
    if isinstance(warehouse, Path) and path.is_relative_to(warehouse):
        raise RunlakeError(
            f"{output} is inside the warehouse, which only loads may change. Write it elsewhere."
        )
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".runlake-") as folder:
            yield (draft := Path(folder, "draft"))
            draft.replace(path)
    except OSError as error:
        raise RunlakeError(
            f"Cannot write {output}: {error.strerror}. Check the folder, its permissions and its free space."
        ) from error


def write_output(output: str, content: bytes, warehouse: Root) -> None:
    with replacing(output, warehouse) as draft:
        draft.write_bytes(content)
