import os

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# Tests reach only loopback, whatever the machine's proxies and keys.
for name in list(os.environ):
    if name.upper().endswith(("_PROXY", "_BOT_TOKEN", "_APP_TOKEN")) or name.startswith(
        ("OPENAI_", "ANTHROPIC_", "KT_MODEL", "KT_HOME")
    ):
        del os.environ[name]
