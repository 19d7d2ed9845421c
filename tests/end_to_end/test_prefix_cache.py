"""A long conversation keeps its prefix, so that a provider's cache can serve most of it."""

import pytest

from tests.bench.prefix import APIS, count, requests_to


@pytest.mark.slow
@pytest.mark.parametrize("api", APIS.values())
async def test_nine_tenths_of_fifty_turns_could_come_from_the_cache(api):
    requests = await requests_to(model := api())
    sent, served = count(model, requests)
    assert served >= 0.9 * sent

    for number, request in enumerate(requests):  # The count must see a prefix that moves.
        request.body["tools"] = [number, request.body.get("tools")]
    assert count(model, requests)[1] == 0
