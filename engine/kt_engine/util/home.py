"""Where kt-gateway keeps what belongs to the user."""

import os
from pathlib import Path

from platformdirs import user_data_path


def home() -> Path:
    """`KT_HOME`, or else the platform's user data folder. It may not exist yet."""
    if chosen := os.environ.get("KT_HOME"):
        return Path(chosen).expanduser().absolute()
    return user_data_path("kt-gateway", appauthor=False)
