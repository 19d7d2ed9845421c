"""A short chaos run. `make chaos` is the long one."""

import pytest

from tests.chaos.figures import figures
from tests.chaos.gateways import Gateways
from tests.chaos.promises import breaches
from tests.chaos.round import Round

MUST_HAPPEN = {
    "turns recovered",
    "turns delayed",
    "answers with sources",
    "results shown of read_chat for another chat: refused",
}


@pytest.mark.sqlite
@pytest.mark.timeout(900)
@pytest.mark.slow
async def test_the_promises_hold_across_kills_in_the_middle_of_work(tmp_path):
    """What happens in a round depends on the machine's speed, so it may take more than one."""
    unseen = set(MUST_HAPPEN)
    for seed in (1, 2, 3):
        (folder := tmp_path / str(seed)).mkdir()
        async with Gateways() as gateways, Round.staged(gateways, folder, seed) as round_:
            records = await round_.play(kills=16)
        assert breaches(records) == {}
        unseen -= {name for name, count in figures(records).items() if count}
        if not unseen:
            break
    assert not unseen
