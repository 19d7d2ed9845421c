"""Time zones, as they are typed in a chat."""

from zoneinfo import ZoneInfo, available_timezones

from kt_engine.config.zones import parse_zone


def find_zone(text: str) -> ZoneInfo:
    """In any case, or by its city alone. Raises `ValueError`."""
    wanted = "_".join(text.strip("`\"' ").lower().split())
    names = sorted(available_timezones())
    exact = [name for name in names if name.lower() == wanted]
    # Not Etc/GMT+2, which is two hours behind.
    by_city = [name for name in names if name.lower().endswith(f"/{wanted}") and "Etc/" not in name]
    return parse_zone(next(iter(exact or by_city), text[:100]))
