"""What the library finds, for `Warehouse` to return or a command to print."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import polars


class Answer(NamedTuple):
    frame: "polars.DataFrame"
    # What was left out or stood in. The wording suits Python and the command line alike.
    notes: Sequence[str] = ()
    # Why the figures may mislead.
    warnings: Sequence[str] = ()
