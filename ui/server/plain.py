"""Values as JSON can hold them."""

import json
import math
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

# JavaScript rounds whole numbers beyond this.
_LARGEST_EXACT = 2**53


def plain(value: Any) -> Any:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, int):
        return value if abs(value) <= _LARGEST_EXACT else str(value)
    if isinstance(value, dict):
        return {str(key): plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, Decimal):
        return plain(int(value) if value.as_tuple().exponent == 0 else float(value))
    if isinstance(value, datetime):
        return (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)).isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    return value.hex() if isinstance(value, bytes) else str(value)


def as_json(value: Any) -> bytes:
    """In ASCII, since a path need not be valid Unicode."""
    return json.dumps(plain(value), separators=(",", ":")).encode()
