"""The generated pages, and where they go."""

from pathlib import Path

from tests.reference.commands import commands_page
from tests.reference.config import config_page

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
PAGES = {FOLDER / "config.md": config_page, FOLDER / "commands.md": commands_page}
