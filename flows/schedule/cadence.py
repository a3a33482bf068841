"""When a schedule fires."""

from typing import NamedTuple
from zoneinfo import available_timezones

from prefect.client.schemas.schedules import CronSchedule
from prefect.schedules import Cron, Interval, Schedule

from ...warehouse.errors import RunlakeError
from ...warehouse.intervals import parse_interval


class Cadence(NamedTuple):
    schedule: Schedule
    description: str

    @classmethod
    def of(cls, every: str | None, cron: str | None, timezone: str | None) -> "Cadence":
        if (every is None) == (cron is None):
            raise RunlakeError("Give either `every` or `cron`.")
        if timezone and timezone not in available_timezones():
            raise RunlakeError(f"`{timezone}` is no time zone. Write it as in Europe/Paris, or UTC.")
        if every is not None:
            return cls(Interval(parse_interval(every), timezone=timezone), f"every {every}")
        try:
            checked = CronSchedule(cron=cron or "").cron
        except ValueError as error:
            raise RunlakeError(
                f"`{cron}` is no cron expression. Give minute, hour, day, month and weekday, in quotes, "
                "as in '*/10 * * * *'."
            ) from error
        return cls(Cron(checked, timezone=timezone or "UTC"), f"at '{cron}' ({timezone or 'UTC'})")
