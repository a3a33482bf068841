"""Writing a report or a picture to the file that the user named."""

import os
import tempfile
from pathlib import Path

from ..warehouse.errors import RunlakeError


def write_output(output: str, content: bytes, warehouse: Path) -> None:
    """The file is replaced whole, so a web server that publishes it never sees half of it."""
    path = Path(os.path.realpath(os.path.expanduser(output)))
    if path.is_relative_to(warehouse):
        raise RunlakeError(
            f"{output} is inside the warehouse, which only loads may change. Write it elsewhere."
        )
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".runlake-") as folder:
            draft = Path(folder, "draft")
            draft.write_bytes(content)
            draft.replace(path)
    except OSError as error:
        raise RunlakeError(
            f"Cannot write {output}: {error.strerror}. Check the folder and its permissions."
        ) from error
