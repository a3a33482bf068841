"""What is known of an unfinished run's signs of life."""

from collections.abc import Mapping
from typing import NamedTuple

# As in sql/shared/_silences.sql.
_PAUSES_ALLOWED = 3


class Activity(NamedTuple):
    """A row of `_activity`. Times are in microseconds."""

    run_id: str
    log_id: str
    step: int | None
    logged_at: int | None
    interval_seconds: float | None
    pause_seconds: float
    step_seconds: float | None
    last_line: str | None
    is_self_timed: bool
    # The rest is what loads saw.
    active_at: int | None = None
    looked_at: int | None = None
    was_alive: bool = False

    def following(self, old: "Activity | None") -> "Activity":
        """What the logs say now, with what loads saw before."""
        if old is None:
            return self
        return self._replace(
            interval_seconds=self.interval_seconds or old.interval_seconds,
            step_seconds=self.step_seconds or old.step_seconds,
            active_at=old.active_at,
            looked_at=old.looked_at,
            was_alive=old.was_alive,
        )

    def is_stalled(self, at: int | None, thresholds: Mapping[str, float]) -> bool:
        """The rule of sql/shared/_silences.sql, by which a load knows without DuckDB that it has news."""
        if at is None or self.active_at is None or self.interval_seconds is None:
            return False
        return (at - self.active_at) / 1e6 > max(
            thresholds["stalled_intervals"] * self.interval_seconds,
            thresholds["stalled_minutes"] * 60,
            _PAUSES_ALLOWED * self.pause_seconds,
        )
