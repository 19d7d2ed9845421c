import pytest

from kt_engine.util.background import in_background
from kt_gateway.core.health.notifier import notify_of_problems
from kt_gateway.core.health.problems import read_problems
from kt_gateway.db.health import clear_refused_configs
from kt_gateway.db.people import Directory, first_person_id
from tests.emulators.models import fails
from tests.gateway.core.test_outages import Provider
from tests.waiting import until


async def problems(world):
    found = await read_problems(world.gateway.services.config, world.store)
    return [(each.kind, each.level) for each in found if each.kind != "account"]


@pytest.mark.slow
async def test_a_callers_failure_shows_and_a_reload_finds_the_model_mended(world, chat, api):
    provider = Provider(world, fails(401))
    await api.start()
    question = {"model": "worker", "messages": [{"role": "user", "content": "hello"}]}
    async with api.request("POST", "/v1/chat/completions", json=question) as response:
        assert response.status >= 500
    assert "api_key" in (await world.shows(chat.dm(world.owner), "is failing")).text
    assert await problems(world) == [("model", "fault")] and not provider.probes
    provider.mend()
    await world.gateway.reloader.reload()

    async def is_over():
        return not await problems(world) or world.clock.skip(1)

    await until(is_over)
    assert len(provider.probes) == 1


async def test_a_refused_config_outlasts_another_nodes_start_and_is_told_once(world, chat):
    await world.start()
    async with in_background(notify_of_problems(world.gateway.services)):
        world.configure(budgets={"totl": {}})
        await world.gateway.reloader.reload()
        await world.shows(chat.dm(world.owner), "totl")
        await world.store.database.commit(clear_refused_configs())

        async def is_back():
            return await problems(world) or world.clock.skip(1)

        assert await until(is_back) == [("config", "fault")]
    world.configure()
    await world.start()
    await world.settled()
    assert not await problems(world)
    assert sum("totl" in text for text in chat.texts(chat.dm(world.owner))) == 1


async def test_a_nodes_own_trouble_is_a_problem_for_as_long_as_it_lasts(world, api):
    async def metrics():
        async with api.request("GET", "/metrics") as response:
            return await response.text()

    await api.start()
    fault, services = 'kt_problems{kind="node",level="fault"} 1', world.gateway.services
    assert fault not in await metrics()
    services.node_trouble = lambda: "the disk is full"
    assert fault in await metrics()


async def test_the_name_of_someone_who_spoke_in_a_group_is_erased(world, chat):
    await world.start()
    for user in (world.owner, world.ben):
        await world.ask(user, chat.room, "hello", mention=True)
    directory, ben = Directory(world.store.database), first_person_id("telegram", world.ben)
    assert await directory.names([ben]) == {ben: "Ben"}
    await world.store.database.commit(*world.gateway.services.people.forget(ben))
    assert await directory.names([ben]) == {}
