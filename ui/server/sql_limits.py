"""What one query from the page may use."""

from typing import NamedTuple

ELSEWHERE = "Narrow the query, or run it with `runlake sql`, which has no such limit."


class Limits(NamedTuple):
    seconds: float = 60
    memory_mb: int = 512
    rows: int = 10_000
    download_rows: int = 5_000_000
    download_mb: int = 1000
    cell_characters: int = 20_000
    answer_mb: int = 16

    @property
    def out_of_memory(self) -> str:
        return f"The query needs more than the {self.memory_mb} MB of memory that it may use. {ELSEWHERE}"
