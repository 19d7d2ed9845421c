"""Parses times and time zones as a model or a person writes them."""

import re
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo, available_timezones

from kt_engine.config.fields import seconds_in
from kt_engine.config.timing import Cron, Every, Once, Timing, instant_of, parse_cron, parse_moment
from kt_engine.config.zones import parse_zone

_EXAMPLES = (
    '"in 20m", "friday 09:00", "2027-03-01 09:00", "every 2h", "every day 07:15",'
    ' "every monday 18:00" or a cron line'
)

_WEEKDAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_DAYS = {
    **{name[:size]: (day,) for day, name in enumerate(_WEEKDAYS) for size in (3, 4, 5, 9)},
    **dict.fromkeys(["day", "daily", "everyday"], tuple(range(7))),
    "weekday": (1, 2, 3, 4, 5),
    "weekend": (0, 6),
}
_RECURRING = {"every", "each", "daily", "everyday", "weekly"}
_FILLERS = {"at", "on", "and", "this", "next", "every", "each", "weekly"}
_CLOCK = re.compile(r"(?<![\w:.-])(\d\d?)(?:[:.](\d\d)(?::00)?)? ?([ap]m)?(?![\w:.-])")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def parse_when(phrase: str, now: float, zone: str) -> Timing:
    """Raises `ValueError`, with what to write instead."""
    if re.search(r"\dM\b", phrase):
        raise ValueError("`M` could be months or minutes. Write `30d`, or `5m`")
    text = " ".join(phrase.lower().strip("\"' ").split())
    text = re.sub(r"\bnoon\b", "12:00", re.sub(r"\bmidnight\b", "0:00", text))
    if re.fullmatch(r"@\w+|([\d*][\d*,/-]* ){2}[\d*l]\S* \S+ \S+( \S+)?", text):
        return Cron(parse_cron(text), zone)
    span = re.fullmatch(r"(?:in |(every) |(?=\d))(?:an? )?(.*[a-z])", text)
    if span and (seconds := _seconds(span[2])):
        if span[1] and seconds < 1:  # with far less, no search for the next time would end
            raise ValueError("write an interval of one second or more")
        return Every(seconds, zone, since=now) if span[1] else Once(now + seconds, zone)
    if re.match(r"\d{4}-\d\d-\d\dt", text):
        return Once(instant_of(parse_moment(text), ZoneInfo(zone)), zone)
    return _by_day_and_time(text, datetime.fromtimestamp(now, ZoneInfo(zone)), zone)


def parse_since(phrase: str, now: float, zone: str) -> float:
    """Finds the instant that a past time stands for. Raises `ValueError`, with what to write."""
    text = re.sub(r"^(since|the|last|past|this|an?|\s)+\b| ago$", "", phrase.lower().strip("\"' "))
    text = " ".join(text.split())
    if _DATE.match(text):
        return instant_of(parse_moment(text), ZoneInfo(zone))
    if re.fullmatch(r".*[a-z]", text) and (seconds := _seconds(text)):
        return max(now - seconds, 0)
    today, clocks = datetime.fromtimestamp(now, ZoneInfo(zone)), _CLOCK.findall(text)
    day = " ".join(word for word in _CLOCK.sub("", text).split() if word not in _FILLERS)
    back = {"today": 0, "morning": 0, "yesterday": 1, "": 0 if clocks else None}.get(day)
    if len(weekdays := _days_of(day) or ()) == 1:
        back = (today.isoweekday() - weekdays[0]) % 7 or 7 * ("last" in phrase.lower())
    if back is None or clocks[1:] or text.isdecimal():
        raise ValueError('write `since` as in "3h", "yesterday", "monday 09:00" or "2027-03-01"')
    at = _time_of_day(*clocks[0]) if clocks else time()
    if not back and at > today.time():  # That time is yet to come today, so the last one is meant.
        back = 7 if day and weekdays else 1
    return datetime.combine(today - timedelta(days=back), at, today.tzinfo).timestamp()


def _seconds(span: str) -> float | None:
    try:
        return seconds_in(span if span[0].isdigit() else f"1 {span}")
    except ValueError:
        return None


def _by_day_and_time(text: str, now: datetime, zone: str) -> Timing:
    unclear = ValueError(f"write `when` with a time, as in {_EXAMPLES}")
    if len(clocks := _CLOCK.findall(text)) != 1:
        raise unclear
    at, words = _time_of_day(*clocks[0]), set(_CLOCK.sub("", text).replace(",", " ").split())
    dates = {word for word in words if _DATE.fullmatch(word) or word in ("today", "tomorrow")}
    zone_marks = {f"{now.replace(month=month, day=1):%Z}".lower() for month in (1, 7)}
    names = words - dates - _FILLERS - zone_marks
    if len(dates) > 1 or any(_days_of(name) is None for name in names):
        raise unclear
    days = sorted({day for name in names for day in _days_of(name) or ()})
    if words & _RECURRING or any(name.endswith(("days", "ends")) for name in names) or days[1:]:
        if dates or not days or words & {"this", "next"}:
            raise unclear
        return Cron(f"{at.minute} {at.hour} * * {_weekday_field(days)}", zone)
    moments = [datetime.combine(now + timedelta(days=n), at, now.tzinfo) for n in range(8)]
    if dates:
        named = {"today": moments[0], "tomorrow": moments[1]}
        day = named.get(date := dates.pop()) or parse_moment(date)
        moment = datetime.combine(day, at, now.tzinfo)
        if days and days != [moment.isoweekday() % 7]:
            raise ValueError(f"{date} is a {moment:%A}. Give the weekday or the date alone")
        return Once(moment.timestamp(), zone)
    fitting = (m for m in moments["next" in words :] if not days or m.isoweekday() % 7 in days)
    return Once(next(m.timestamp() for m in fitting if m.timestamp() > now.timestamp()), zone)


def _days_of(name: str) -> tuple[int, ...] | None:
    return _DAYS.get(name) or _DAYS.get(name.removesuffix("s"))


def _weekday_field(days: list[int]) -> str:
    listed = ",".join(map(str, days))
    return {"0,1,2,3,4,5,6": "*", "1,2,3,4,5": "1-5"}.get(listed, listed)


def _time_of_day(hour: str, minute: str, half: str) -> time:
    if int(hour) > (12 if half else 23) or int(minute or 0) > 59:
        raise ValueError("write a time of day from 00:00 to 23:59")
    return time(int(hour) % 12 + 12 * (half == "pm") if half else int(hour), int(minute or 0))


def find_zone(text: str) -> ZoneInfo:
    """Finds a zone by its name or city, in upper or lower case. Raises `ValueError`."""
    wanted = "_".join(text.strip("`\"' ").lower().split())
    names = sorted(available_timezones())
    exact = [name for name in names if name.lower() == wanted]
    # Not Etc/GMT+2, which is two hours behind.
    by_city = [name for name in names if name.lower().endswith(f"/{wanted}") and "Etc/" not in name]
    # The zones named EST and MST have no summer time, which those who say "EST" do not expect.
    is_short_form = not by_city and re.fullmatch(r"[a-z]{1,2}[sd]t|(utc|gmt)?[+-][\d:]+", wanted)
    if is_short_form:
        raise ValueError("write a city, such as New York, so that summer time is followed")
    return parse_zone(next(iter(exact or by_city), text[:100]))
