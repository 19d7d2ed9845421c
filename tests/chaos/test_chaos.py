"""A short chaos run. `make chaos` is the long one."""

import pytest

from tests.chaos.figures import figures
from tests.chaos.gateways import Gateways
from tests.chaos.promises import breaches
from tests.chaos.round import Round


@pytest.mark.sqlite
@pytest.mark.timeout(300)
@pytest.mark.slow
async def test_the_promises_hold_across_kills_in_the_middle_of_work(tmp_path):
    async with Gateways() as gateways, Round.staged(gateways, tmp_path, seed=1) as round_:
        records = await round_.play(kills=16)
    assert breaches(records) == {}
    assert figures(records)["turns recovered"] > 0
    assert figures(records)["turns delayed"] > 0
    assert figures(records)["answers with sources"] > 0
    assert figures(records)["results shown of read_chat for another chat: refused"] > 0
