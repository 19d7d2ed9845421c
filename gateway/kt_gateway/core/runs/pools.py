"""The pools of runs, and how many of each may go at once."""

from kt_gateway.config.schema import Settings

SCHEDULES = "schedules"
CALLERS = "callers"


def webhook_pool(name: str) -> str:
    return f"webhook:{name}"


def pool_limit(settings: Settings, pool: str) -> int:
    limits = {webhook_pool(name): hook.max_concurrent for name, hook in settings.webhooks.items()}
    limits[SCHEDULES] = settings.scheduling.max_concurrent
    limits[CALLERS] = max(settings.turns.max_concurrent // 2, 1)
    return limits.get(pool, 1)  # what a webhook took before it was removed still runs
