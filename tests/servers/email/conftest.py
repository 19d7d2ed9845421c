import pytest

from tests.servers.email.dovecot import Dovecot
from tests.servers.email.driver import Mail


@pytest.fixture(scope="session")
def dovecot():
    with Dovecot.running() as Mail.dovecot:
        yield Mail.dovecot


@pytest.fixture
async def chat(dovecot):
    async with Mail() as mail:
        yield mail
