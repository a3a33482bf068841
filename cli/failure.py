"""A command's failure, with what --json prints beside its message."""

from collections.abc import Mapping
from typing import Any

from ..warehouse.errors import RunlakeError


class Failure(RunlakeError):
    def __init__(self, message: str, fields: Mapping[str, Any]) -> None:
        super().__init__(message)
        self.fields = fields
