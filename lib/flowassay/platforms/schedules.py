"""Cron schedules: whether one is valid, and whether two fire at the same instants."""

from datetime import UTC, datetime
from functools import cache, lru_cache
from itertools import islice
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

# Month ends, a leap day, and both sides of the changes to and from summer time.
_PROBES = [
    datetime(2028, month, day, tzinfo=UTC) for month, day in ((1, 29), (2, 26), (3, 10), (7, 1), (10, 27))
]
_FIRINGS = 300

time_zones = cache(available_timezones)


def is_cron(expression: str) -> bool:
    try:
        CronSim(expression, _PROBES[0])
    except (CronSimError, ValueError, IndexError):
        return False
    return len(expression.split()) == 5


def same_schedule(first: tuple[str, str], second: tuple[str, str]) -> bool:
    """Tell whether two schedules, each a cron expression and a time zone, fire at the same instants."""
    valid = all(is_cron(cron) and zone in time_zones() for cron, zone in (first, second))
    return valid and (first == second or _firings(*first) == _firings(*second))


@lru_cache(maxsize=256)
def _firings(cron: str, zone: str) -> list[object]:
    firings: list[object] = []
    for probe in _PROBES:
        moments = islice(CronSim(cron, probe.astimezone(ZoneInfo(zone))), _FIRINGS)
        firings += [moment.timestamp() for moment in moments if moment.year < probe.year + 3]
    # A frequent schedule uses up its firings within a day or two, so its days are compared apart.
    days = CronSim(cron, _PROBES[0])
    if len(days.minutes) * len(days.hours) > 24:
        weekdays = {day % 7 if isinstance(day, int) else day for day in days.weekdays}
        firings += [days.days, weekdays, days.months]
    return firings
