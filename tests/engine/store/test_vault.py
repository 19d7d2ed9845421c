import asyncio

import pytest

from kt_engine.store.database import Statement
from kt_engine.store.pruning import prune_store
from kt_engine.store.store import Store
from kt_engine.store.vault import Vault, VaultKey, retire
from tests.databases import open_database
from tests.waiting import SkippingClock

ANA, BEN = VaultKey("ana", "tracker", "tokens"), VaultKey("ben", "tracker", "tokens")


@pytest.fixture
async def store(tmp_path):
    store = await Store.open(await open_database(tmp_path / "test.db"), SkippingClock())
    yield store
    await store.database.close()


@pytest.fixture
def vault(store):
    return Vault(store, lambda: "the key")


@pytest.mark.parametrize("before", [None, "old"])
async def test_of_many_who_expect_one_value_only_one_replaces_it(vault, before):
    assert await vault.compare_and_set(ANA, None, before or "gone")
    assert before or await vault.compare_and_set(ANA, "gone", None)
    won = await asyncio.gather(*(vault.compare_and_set(ANA, before, str(n)) for n in range(8)))
    assert sum(won) == 1
    assert await vault.get(ANA) == str(won.index(True))


async def test_a_value_opens_only_with_its_key_and_in_its_own_row(store, vault):
    await store.database.commit(vault.put(ANA, "planted-token"))
    assert "planted" not in str(await store.database.query("SELECT * FROM vault"))
    rekeyed = Vault(store, lambda: "another key")
    assert await rekeyed.get(ANA) is None and await rekeyed.find("tokens") == {}
    await store.database.commit(Statement("UPDATE vault SET owner = 'ben'"))
    assert await vault.get(BEN) is None
    assert await vault.compare_and_set(BEN, None, "his own")
    assert await vault.find("tokens", owner="ben") == {BEN: "his own"}


async def test_a_value_expires_and_is_pruned(store, vault):
    await store.database.commit(vault.put(ANA, "brief", 60), vault.put(BEN, "lasting"))
    store.clock.skip(61)
    assert await vault.get(ANA) is None and await vault.find("tokens") == {BEN: "lasting"}
    await prune_store(store, 0)
    assert await store.database.query("SELECT owner FROM vault") == [("ben",)]


async def test_what_is_retired_is_out_of_use_and_stays_beside_its_successor(store, vault):
    await store.database.commit(vault.put(ANA, "first"), vault.put(BEN, "his"))
    await store.database.commit(retire(store, "ana"), retire(store, "ben", "another service"))
    assert not await vault.compare_and_set(ANA, "first", "refreshed")
    assert await vault.compare_and_set(ANA, None, "second")
    [entry] = await vault.retired()
    assert (entry.key, entry.value) == (ANA, "first")
    await store.database.commit(vault.delete(entry.key, entry.retired_at))
    assert await vault.retired() == []
    assert await vault.find("tokens") == {ANA: "second", BEN: "his"}
