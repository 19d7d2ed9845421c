"""Knowledge on a creature's page."""

import pytest

from kt_gateway.members.roster import Roster
from kt_gateway.members.sign_ins import SignIns
from tests.waiting import until

ASKED = "/creatures/worker?q=is+the+vault+locked"


@pytest.fixture
async def docs(studio, world):
    (folder := world.folder / "docs").mkdir()
    (folder / "locks.md").write_text("# Locks\n\nA locked vault says `<img src=x>`.")
    (folder / "<i>.txt").write_bytes(bytes(range(32)) * 9)
    (folder / "setup.py").write_text("")
    source = {"path": str(folder), "url": "https://x.example/{stem}"}
    await studio.start(creatures=world.creature(knowledge=[source]))

    async def is_indexed():
        return "Skipped: 1 .py" in (await studio.page("/creatures/worker")).text

    await until(is_indexed)
    return folder


async def test_the_operator_sees_sources_tries_a_question_and_syncs(studio, docs, model):
    page = await studio.page(ASKED)
    assert f"{docs} 1 page · 1 passage" in page.text
    assert "1 page not read in full <i>.txt: " in page.text
    assert "would be brought" in page.text and "<img src=x>" in page.text
    assert not {"img", "i"} & {tag for tag, _ in page.tags}
    assert page.link("Locks") == "https://x.example/locks#locks"

    (docs / "otters.md").write_text("Otters hold hands as they sleep.")
    assert "Nothing was found" in (await studio.page("/creatures/worker?q=otters")).text
    assert await studio.press(page, "Sync now") == 204
    assert "hold hands" in (await studio.page("/creatures/worker?q=otters")).text
    assert model.requests == []


async def test_only_a_web_address_becomes_a_link(studio, docs, monkeypatch):
    url_of = "kt_engine.tools.knowledge.sources.FolderSource.url_of"
    monkeypatch.setattr(url_of, lambda source, location: "javascript:void")
    page = await studio.page(ASKED)
    assert "A locked vault" in page.text and "javascript:" not in page.source


async def test_a_member_can_neither_see_nor_search_nor_sync(studio, docs, world):
    roster = Roster(world.store)
    await roster.accept((await roster.invite("mia")).partition("=")[2], "a long enough password")
    token = await SignIns(world.store).add_token("mia", "test")
    page = await studio.page(ASKED, token=token)
    assert str(docs) not in page.source and "vault" not in page.source
    as_member = {"Authorization": f"Bearer {token}"}
    async with studio.request("POST", "/creatures/worker/knowledge/sync", as_member) as response:
        assert response.status == 403
