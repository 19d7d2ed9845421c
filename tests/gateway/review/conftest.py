from tests.gateway.cli.conftest import kt
from tests.gateway.web.studio.conftest import studio

__all__ = ["kt", "studio"]
