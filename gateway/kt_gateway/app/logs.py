"""Logs for people or for machines, with every known secret taken out."""

import json
import logging
import sys
from datetime import UTC, datetime

from kt_engine.util.text import redact


class _Readable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Indented, a line break in someone's name cannot pass for a log line of its own.
        return redact(super().format(record)).replace("\n", "\n    ")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": redact(record.getMessage()),
        }
        if record.exc_info:
            line["exception"] = redact(self.formatException(record.exc_info))
        return json.dumps(line)


def configure_logs(level: str, *, as_json: bool) -> None:
    handler = logging.StreamHandler(sys.stderr)
    readable = _Readable("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(_Json() if as_json else readable)
    # Below a warning, SDKs log whole requests, with people's messages in them.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("kt_engine", "kt_adapters", "kt_gateway"):
        logging.getLogger(package).setLevel(level.upper())
