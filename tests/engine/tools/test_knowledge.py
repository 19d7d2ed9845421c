"""A creature's documents: what is indexed, what comes with a message, and what is cited."""

import gzip
import json
import os
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

import kt_engine as kt
from kt_engine.errors import ConfigError, StoreError
from kt_engine.session.inputs import Citation
from kt_engine.store.knowledge import KnowledgeTable
from kt_engine.store.store import Store
from kt_engine.testing import ScriptedModel, calls, says
from kt_engine.tools.documents.records import DocumentSection, ParsedDocument
from kt_engine.tools.knowledge import indexer, sources
from kt_engine.tools.knowledge.base import KnowledgeBase
from kt_engine.tools.knowledge.chunks import chunks_of
from kt_engine.tools.knowledge.citations import with_sources
from kt_engine.tools.knowledge.indexer import Indexer, forget_unused
from kt_engine.tools.knowledge.ranking import question_terms
from kt_engine.tools.knowledge.settings import SourceSettings
from kt_engine.tools.knowledge.site import SiteSource
from kt_engine.tools.knowledge.sources import FolderSource
from tests.databases import open_database
from tests.documents import edited, slides, word_with, workbook
from tests.emulators.server import Server
from tests.waiting import SkippingClock, until

DOCS = {
    "install.md": "# Installing\n\n## On Linux\n\nUnpack the tarball.\n\n"
    "## On Windows\n\nRun the MSI as an administrator.\n",
    "guides/back up.md": "# Backups\n\n## Restoring\n\nRun `tide restore` with a snapshot's id.\n\n"
    "## On Windows\n\nShadow copies must be on.\n",
}


@pytest.fixture
async def store():
    store = await Store.open(await open_database(None), SkippingClock())
    yield store
    await store.database.close()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def folder_source(folder, hidden=()):
    return FolderSource(SourceSettings(path="."), str(folder), hidden)


async def found(store, source, question):
    result = await KnowledgeBase([source], 4000).search(store, question)
    return [excerpt.location for excerpt in result.excerpts]


@asynccontextmanager
async def agent_with(tmp_path, model, **config):
    write(tmp_path / "docs", DOCS)
    knowledge = [{"path": "docs", "url": "https://docs.test/{stem}.html"}]
    (tmp_path / "config.yaml").write_text(json.dumps({"knowledge": knowledge, **config}))
    async with await kt.Agent.build(tmp_path, llm=model, pwd=tmp_path) as agent:
        yield agent


def records(model):
    return model.requests[-1].messages[-1].records


async def test_passages_come_with_the_message_and_the_answer_links_what_it_cites(tmp_path):
    model = ScriptedModel(says("Use tide restore [1], not [9]."), says("Welcome."))
    async with agent_with(tmp_path, model) as agent:
        result = await agent.run("How are snapshots restored?")
        first = model.requests[0].messages[-1]
        assert "[1] Backups › Restoring (guides/back up.md)\nRun `tide restore`" in first.records
        assert first.full_text.startswith("How are snapshots restored?")
        assert result.text == (
            "Use tide restore [1], not [9].\n\nSources:\n"
            "- [1] [Backups › Restoring](https://docs.test/guides/back%20up.html#restoring)"
        )
        await agent.run("thanks!")
    asked, answered, thanks = model.requests[-1].messages
    assert asked == first and "Sources" not in answered.text and not thanks.records


@pytest.mark.parametrize("text", ["hello", "Good morning, everyone!", "Who painted Guernica?"])
async def test_a_greeting_or_an_unrelated_question_brings_no_passage(tmp_path, text):
    async with agent_with(tmp_path, model := ScriptedModel(says("Ok."))) as agent:
        await agent.run(text)
    assert "[1]" not in records(model)


@pytest.mark.parametrize(
    ("before", "first"),
    [("How do I install it?", "Installing"), ("How do backups work?", "Backups")],
)
async def test_a_follow_up_is_searched_with_its_context(tmp_path, before, first):
    model = ScriptedModel(says("So."), says("So."))
    async with agent_with(tmp_path, model, knowledge_characters=1) as agent:
        await agent.run(before)
        await agent.run("and on Windows?")
    brought = "".join(getattr(message, "records", "") for message in model.requests[-1].messages)
    other = {"Installing": "Backups", "Backups": "Installing"}[first]
    assert f"{first} › On Windows" in brought and other not in brought


async def test_what_the_context_holds_is_not_added_again_and_can_still_be_cited(tmp_path):
    async with agent_with(tmp_path, model := ScriptedModel(says("So."), says("As [1]."))) as agent:
        await agent.run("How do I restore a snapshot?")
        result = await agent.run("Again, how do I restore a snapshot?")
    assert not records(model) and "#restoring" in result.text


async def test_a_section_is_added_again_only_once_it_has_lost_its_end(tmp_path):
    rule = "# Refunds\n\n" + "Refunds are given in a week. " * 40 + "Ask us.\n"
    docs = write(tmp_path / "docs", {"a.md": f"{rule}\nThey are suspended.", "b.md": "Refunds."})
    async with agent_with(tmp_path, model := ScriptedModel(*[says("So.")] * 4)) as agent:
        for _ in range(2):
            await agent.run("Refunds?")
        assert not records(model)
        write(docs, {"a.md": rule})
        await Indexer(agent._engine.store, folder_source(docs)).sync()
        await agent.run("Refunds?")
        assert "Ask us.\n\n[End" in records(model) and "b.md" not in records(model)
        await agent.run("Refunds?")
        assert not records(model)


async def test_documents_with_one_title_are_told_apart_by_their_locations(tmp_path):
    leave = {"usa/leave.md": "# Leave\nTen days.", "germany/leave.md": "# Leave\nThirty days."}
    write(tmp_path / "docs", leave | {"a.md": "Leave days."})
    async with agent_with(tmp_path, model := ScriptedModel(says("So."))) as agent:
        await agent.run("How many days of leave?")
    for shown in ("Leave (usa/leave.md)\nTen", "Leave (germany/leave.md)\nThirty", "a.md\nLeave"):
        assert f"] {shown}" in records(model)


async def test_a_creature_that_forgets_each_turn_gets_its_passages_each_time(tmp_path):
    model = ScriptedModel(says("So."), says("So."))
    async with agent_with(tmp_path, model, ephemeral=True) as agent:
        for _ in range(2):
            await agent.run("How do I restore a snapshot?")
            assert "tide restore" in records(model)


async def test_searches_side_by_side_number_their_passages_apart(tmp_path):
    both = calls("search_knowledge", query="tarball") + calls("search_knowledge", query="shadow")
    async with agent_with(
        tmp_path, ScriptedModel(both, says("[1, 2]")), knowledge_characters=1
    ) as agent:
        result = await agent.run("hello")
    assert "install.html#on-linux" in result.text and "up.html#on-windows" in result.text


@pytest.mark.parametrize(
    ("answer", "shown"),
    [
        ("See [7](https://evil.test).", "See [7]."),
        ("Call handlers[0](event).", "Call handlers[0](event)."),
        ("See [7].\n\n[7]: https://evil.test", "See [7].\n\n"),
        ("Use `a[1]`, or\n```\nb[1]\n```", "Use `a[1]`, or\n```\nb[1]\n```"),
        ('{"ids": [1]}', '{"ids": [1]}'),
        ("So [1](https://evil.test)", "So [1]\n\nSources:\n- [1] [a\\]\\*b](https://docs.test/a)"),
        ('[{"ids": [1]}]', '[{"ids": [1]}]'),
        ("{% url %} does [2-3]", "{% url %} does [2-3]\n\nSources:\n- [2, 3] notes.md"),
        ('See [7].\n\n[7]: https://evil.test "Docs"', "See [7].\n\n"),
        ("```\n[1]: https://a.test\n```", "```\n[1]: https://a.test\n```"),
        ("~~~\na[1]\n~~~", "~~~\na[1]\n~~~"),
        ("So [2][3]", "So [2][3]\n\nSources:\n- [2, 3] notes.md"),
        ("So [2]\n```\nls\n```", "So [2]\n```\nls\n```\n\nSources:\n- [2] notes.md"),
        ("So [2]\n```sh\nls", "So [2]\n```sh\nls\n```\n\nSources:\n- [2] notes.md"),
    ],
)
def test_only_what_was_retrieved_becomes_a_link(answer, shown):
    known = [
        Citation(1, "a]*b", "https://docs.test/a"),
        *(Citation(n, "notes.md", "") for n in (2, 3)),
    ]
    assert with_sources(answer, {each.number: each for each in known}) == shown


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# A\r\none\r\n## B c?\r\ntwo", [("A", "a"), ("A › B c?", "b-c")]),
        ("# A\n```sh\n# no heading\n```", [("A", "a")]),
        ("---\ntitle: 'T'\n---\none\n## B {#x}\ntwo", [("T", ""), ("T › B", "x")]),
        (
            "===\nTop\n===\none\n\nB\n---\ntwo\n\nC\n~~~\nthree\n\nD\n---\nfour",
            [("Top", "top"), ("Top › B", "b"), ("Top › B › C", "c"), ("Top › D", "d")],
        ),
        ("# A\n```sh\n# never closed\nls", [("A", "a")]),
        ("# A\n````md\n```\n# code\n```\n````\n# B\nx", [("A", "a"), ("B", "b")]),
        ("# A\n```x``` y\n1. ```\n   z\n   ```\n# B\nx", [("A", "a"), ("B", "b")]),
        ("# A\n- item\n---\n| row |\n---\n=== ===\nx", [("A", "a")]),
        ("# C#\rx\r# D ##\rx\r# D\rx", [("C#", "c"), ("D", "d"), ("D", "d-1")]),
        ('+++\ntitle = "T"\n+++\none\n\nB \n--- \ntwo', [("T", ""), ("T › B", "b")]),
        ("no headings", [("f.md", "")]),
    ],
)
def test_passages_go_by_headings(text, expected):
    chunks = chunks_of(ParsedDocument("", (DocumentSection("", text),)), "f.md", "__key")
    assert [(chunk.title, chunk.anchor) for chunk in chunks] == expected


@pytest.mark.parametrize(
    "text",
    [
        "# zebra",
        "# A\n## zebra\n## B\ntext",
        f"# {'word ' * 30}zebra\ntext",
        f"{'A sentence. ' * 50}zebra\n---\ntext",
        "---\nA zebra stands between rules.\n\n---\ntext",
    ],
)
def test_no_words_are_lost_to_headings_or_rules(text):
    chunks = chunks_of(ParsedDocument("", (DocumentSection("", text),)), "f.md", "__key")
    assert any("zebra" in chunk.text for chunk in chunks)


@pytest.mark.parametrize("text", ["你好", "Hallo!", "Спасибо"])
def test_a_greeting_in_another_language_is_no_question(text):
    assert not question_terms(text)


def test_a_long_text_is_cut_with_nothing_lost():
    text = " ".join(f"Sentence {n} is here." for n in range(400)) + "x" * 3000
    chunks = chunks_of(ParsedDocument("", (DocumentSection("page 3", text),)), "f.pdf", "__key")
    assert "".join(chunk.text for chunk in chunks) == text
    assert max(len(chunk.text) for chunk in chunks) <= 800 and chunks[0].anchor == "page=3"


def test_each_passage_of_a_long_table_has_that_tables_header():
    headers = {name: f"| {name} | price |\n|---|---|\n" for name in ("nail", "bolt")}
    tables = [headers[name] + f"| a {name} | 5 |\n" * 200 for name in headers]
    text = "\n".join([*tables, "A sentence.\n" * 200])
    chunks = chunks_of(ParsedDocument("", (DocumentSection("", text),)), "f.md", "__key")
    for name, header in headers.items():
        assert sum(chunk.text.count(f"a {name}") for chunk in chunks) == 200
        assert all(c.text.count(header) == 1 for c in chunks if f"a {name}" in c.text)
    assert "|" not in chunks[-1].text


async def test_a_copy_of_a_list_of_secrets_is_not_indexed_but_a_guide_is(tmp_path):
    lists = ["passwords.tsv", "Passwords (1).csv", "passwords-2026.txt", "tokens copy.ods"]
    guides = ["passwords.md", "password-policy.txt", "reset-password-2.txt", "secretary.txt"]
    source = folder_source(write(tmp_path, dict.fromkeys(lists + guides, "zebra")))
    assert set((await source.contents()).stamps) == set(guides)


async def test_hidden_files_and_secrets_are_not_indexed(tmp_path, store):
    names = [".env", ".git/a.md", "passwords.txt", "prod-secrets.csv", "app.yaml", "data/a.md"]
    docs = write(tmp_path / "docs", dict.fromkeys(names, "zebra") | {"open.md": "zebra"})
    write(docs, {"key.md": "-----BEGIN RSA PRIVATE KEY-----\nzebra\n-----END RSA PRIVATE KEY-----"})
    (docs / "out.md").symlink_to(write(tmp_path, {"private.md": "zebra 1"}) / "private.md")
    (docs / "in.md").symlink_to(docs / ".env")
    await Indexer(store, source := folder_source(docs, [docs / "data"])).sync()
    [status] = await KnowledgeBase([source], 4000).status(store)
    assert [page.location for page in status.pages] == ["key.md", "open.md"]
    assert await found(store, source, "zebra") == ["open.md"]
    assert "passwords.txt" in status.state.skipped and "1 .yaml" in status.state.skipped


BOOK = workbook(A=[["yak"]], B=[["zebra"]])
SHEET = "xl/worksheets/sheet1.xml"
ROWS, COLUMNS = workbook(A=[], B=[["zebra"], ["yak"]]), workbook(A=[], B=[["yak", "b", "zebra"]])
HIDDEN_COLUMNS = '<cols><col min="2" max="3" hidden="1"/></cols><sheetData>'
HIDING = {
    "row.xlsx": edited(ROWS, SHEET, "<row>", '<row hidden="true">'),
    "column.xlsx": edited(COLUMNS, SHEET, "<sheetData>", HIDDEN_COLUMNS),
    "a.xlsx": edited(BOOK, "xl/workbook.xml", 'name="B"', 'name="B" state="hidden"'),
    "b.xlsx": edited(BOOK, "xl/workbook.xml", 'name="B"', 'name="B" state="veryHidden"'),
    "a.pptx": edited(slides("zebra", "yak"), "ppt/slides/slide0.xml", "><", ' show="0"><'),
    "a.docx": word_with("<w:t>,yak,</w:t></w:r><w:r><w:rPr><w:vanish/></w:rPr><w:t>zebra,</w:t>"),
    "b.docx": word_with("<w:t>,yak,</w:t>", comment="zebra"),
    "a.md": b"```\nls\n```\nA `b` <!-- one\n\n# zebra `c` --> yak <!-- zebra -->",
}


@pytest.mark.parametrize("name", HIDING)
async def test_what_an_author_hid_is_read_but_not_indexed(tmp_path, store, name):
    await Indexer(store, source := folder_source(write(tmp_path, {name: HIDING[name]}))).sync()
    assert await found(store, source, "yak") == [name]
    assert not await found(store, source, "zebra")
    assert "zebra" in (await sources.read_document(HIDING[name], name)).text


async def test_an_index_of_an_older_version_is_made_again(tmp_path, store, monkeypatch):
    source = folder_source(write(tmp_path, {"a.md": "zebra"}))
    with monkeypatch.context() as older:
        older.setattr(indexer, "_VERSION", 1)
        older.setattr(indexer, "chunks_of", lambda *_: [])
        await Indexer(store, source).sync()
    await Indexer(store, source).sync()
    assert await found(store, source, "zebra") == ["a.md"]


async def test_the_data_folder_is_not_indexed_even_if_it_is_the_source(tmp_path, store):
    source = folder_source(write(tmp_path, {"workspaces/ana/cv.md": "zebra"}), [tmp_path])
    await Indexer(store, source).sync()
    assert not await found(store, source, "zebra")
    assert "own config or data" in (await KnowledgeTable(store.database).source(source.key)).problem


async def test_a_closed_folder_or_a_looping_link_does_not_stop_the_rest(
    tmp_path, store, monkeypatch
):
    write(tmp_path, {"site-packages.md": "zebra", "closed/a.md": "zebra 2"})
    (tmp_path / "loop.md").symlink_to("loop.md")
    # No mode keeps root out, so the answer is faked.
    monkeypatch.setattr(os, "access", lambda path, mode: not str(path).endswith("closed"))
    await Indexer(store, source := folder_source(tmp_path)).sync()
    assert await found(store, source, "zebra") == ["site-packages.md"]
    assert "closed" in (await KnowledgeTable(store.database).source(source.key)).skipped


async def test_an_empty_or_cut_page_stays_named_when_it_is_read_again(tmp_path, store, monkeypatch):
    monkeypatch.setattr(indexer, "MOST_PASSAGES", 2)
    source = folder_source(write(tmp_path, {"a.md": "", "b.md": "word " * 1000}))
    for _ in range(2):
        await Indexer(store, source, retries=True).sync()
        empty, cut = await KnowledgeTable(store.database).pages(source.key)
        assert "no text" in empty.problem and "only its first 2" in cut.problem


async def test_one_creatures_documents_are_not_anothers(tmp_path, store):
    ours, theirs = (folder_source(write(tmp_path / n, {f"{n}.md": "zebra"})) for n in "ab")
    for source in (ours, theirs):
        await Indexer(store, source).sync()
    assert await found(store, ours, "zebra") == ["a.md"]
    for hostile in (theirs.key, f'zebra" OR {theirs.key} OR "', "zebra NEAR( * ' \0"):
        assert "b.md" not in await found(store, ours, hostile)


async def test_only_changed_files_are_read_again_even_after_a_restart(tmp_path, store, monkeypatch):
    read, reader = [], sources.read_document
    monkeypatch.setattr(sources, "read_document", lambda f, n, o: read.append(n) or reader(f, n, o))
    source = folder_source(write(tmp_path, {"a.md": "zebra", "b.md": "yak", "c.md": "gnu"}))
    await Indexer(store, source).sync()
    write(tmp_path, {"a.md": "okapi!", "d.md": "tapir"})
    (tmp_path / "b.md").unlink()
    await Indexer(store, source).sync()
    assert sorted(read) == ["a.md", "a.md", "b.md", "c.md", "d.md"]
    hits = [await found(store, source, word) for word in ("zebra", "yak", "okapi", "gnu")]
    assert hits == [[], [], ["a.md"], ["c.md"]]


async def test_a_running_creature_follows_its_folder_and_keeps_it_if_it_vanishes(tmp_path, store):
    source = folder_source(docs := write(tmp_path / "docs", {"a.md": "zebra"}))
    base = KnowledgeBase([source], 4000)

    async def later(check):
        store.clock.skip(30)
        return await check()

    async def has_problem():
        return (await base.status(store))[0].state.problem

    async with base.kept_current(store):
        assert await base.is_complete(store)
        write(docs, {"b.md": "yak"})
        await until(lambda: later(lambda: found(store, source, "yak")))
        docs.rename(tmp_path / "unmounted")
        assert "No such file" in await until(lambda: later(has_problem))
    assert await found(store, source, "zebra") == ["a.md"]


async def test_a_damaged_file_is_named_and_the_rest_is_indexed(tmp_path, store):
    source = folder_source(write(tmp_path, {"a.pdf": b"%PDF-1.7\n\0junk", "b.md": "yak"}))
    await Indexer(store, source).sync()
    damaged, whole = await KnowledgeTable(store.database).pages(source.key)
    assert "damaged" in damaged.problem and (whole.passages, whole.problem) == (1, "")


async def test_a_source_that_no_creature_has_is_dropped_after_a_month(tmp_path, store):
    kept, unused = (folder_source(write(tmp_path / n, {"a.md": "zebra"})) for n in "ab")
    for source in (kept, unused):
        await Indexer(store, source).sync()
    store.clock.skip(31 * 86400)
    await forget_unused(store, [kept.key])
    assert await found(store, kept, "zebra") and not await found(store, unused, "zebra")


async def test_unused_sources_stay_if_the_database_is_away(tmp_path, store, monkeypatch):
    async def away(*_):
        raise StoreError("no answer")

    await Indexer(store, unused := folder_source(write(tmp_path, {"a.md": "zebra"}))).sync()
    store.clock.skip(31 * 86400)
    monkeypatch.setattr(KnowledgeTable, "unchecked_since", away)
    await forget_unused(store, [])
    assert await found(store, unused, "zebra")


async def test_a_first_pass_that_the_database_fails_does_not_count(tmp_path, store, monkeypatch):
    async def away_once(*_):
        monkeypatch.undo()
        raise StoreError("no answer")

    monkeypatch.setattr(KnowledgeTable, "source", away_once)
    base = KnowledgeBase([source := folder_source(write(tmp_path, {"a.md": "zebra"}))], 4000)
    async with base.kept_current(store):
        await store.clock.skip_until(lambda: not base._behind, step=0.1)
        assert await base.is_complete(store) and await found(store, source, "zebra")


class Docs(Server):
    def __init__(self):
        super().__init__()
        self.pages, self.asked = {}, []
        self.app.router.add_get("/{path:.*}", self._page)

    async def _page(self, request):
        self.asked.append(request.path)
        page = self.pages.get(request.path, 404)
        return web.Response(status=page) if isinstance(page, int) else web.Response(body=page)

    def source(self, path, allow_private=("127.0.0.1",)):
        return SiteSource(
            SourceSettings(site=self.url, allow_private=allow_private), self.url + path
        )

    def sitemap(self, kind, entry, dates):
        rows = (
            f"<{entry}><loc>{self.url}{p}</loc><lastmod>{d}</lastmod></{entry}>"
            for p, d in dates.items()
        )
        namespace = "http://www.sitemaps.org/schemas/sitemap/0.9"
        return f'<{kind} xmlns="{namespace}">{"".join(rows)}</{kind}>'.encode()


@pytest.fixture
async def site():
    async with Docs() as site:
        site.pages = {
            "/a.md": b"zebra",
            "/b.md": b"yak",
            "/llms.txt": b"- [A](a.md): x\n- [B](/b.md)",
        }
        yield site


async def test_a_sitemap_is_followed_and_only_changed_pages_are_fetched_again(site, store):
    site.pages["/sitemap.xml"] = site.sitemap("sitemapindex", "sitemap", {"/1.xml.gz": ""})
    for date in ("2026-01-01", "2026-02-02"):
        dates = {"/a.md": "2026-01-01", "/b.md": date}
        site.pages["/1.xml.gz"] = gzip.compress(site.sitemap("urlset", "url", dates))
        await Indexer(store, source := site.source("/sitemap.xml")).sync()
    assert (site.asked.count("/a.md"), site.asked.count("/b.md")) == (1, 2)
    assert await found(store, source, "yak") == [f"{site.url}/b.md"]


@pytest.mark.parametrize(
    ("path", "answer", "is_kept"),
    [
        ("/llms.txt", 503, True),
        ("/llms.txt", b"Back soon", True),
        ("/b.md", 503, True),
        ("/b.md", 404, False),
    ],
)
async def test_a_site_that_is_down_keeps_its_last_copy(site, store, path, answer, is_kept):
    await Indexer(store, source := site.source("/llms.txt")).sync()
    site.pages[path] = answer
    await Indexer(store, source).sync()
    [status] = await KnowledgeBase([source], 4000).status(store)
    assert bool(await found(store, source, "yak")) is is_kept
    assert status.state.problem or status.pages[1].problem


async def test_a_restart_does_not_fetch_a_site_before_it_is_due(site, store):
    for _ in range(2):
        async with (base := KnowledgeBase([site.source("/llms.txt")], 4000)).kept_current(store):
            assert await base.is_complete(store)
    assert sorted(site.asked) == ["/a.md", "/b.md", "/llms.txt"]


async def test_a_site_at_a_private_address_is_refused_by_default(site, store):
    await Indexer(store, source := site.source("/llms.txt", ())).sync()
    assert "allow_private" in (await KnowledgeTable(store.database).source(source.key)).problem
    assert not site.asked


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"knowledge": ["nowhere"]}, "there is no file or folder"),
        ({"knowledge": [{"path": ".", "site": "https://a.test"}]}, "either `path` or `site`"),
        ({"knowledge": [{"path": ".", "url": "https://a.test/{page}"}]}, "only `{path}`"),
        ({"knowledge_only": True}, "needs documents"),
    ],
)
async def test_a_wrong_config_names_its_cause(tmp_path, config, cause):
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    with pytest.raises(ConfigError) as caught:
        await kt.Agent.build(tmp_path, llm="echo")
    assert cause in str(caught.value)


async def test_a_sub_agent_is_given_no_numbers_that_mean_other_passages_to_its_parent(tmp_path):
    script = calls("dig", task="Look."), calls("search_knowledge", query="tarball")
    model = ScriptedModel(*script, says("Unpack it."), says("Unpack it."))
    dig = {"name": "dig", "description": "Digs.", "system_prompt": "Dig."}
    async with agent_with(tmp_path, model, subagents=[dig]) as agent:
        await agent.run("How do I restore a snapshot?")
    result = model.requests[2].messages[-1].text
    assert "[1]" not in result and "https://docs.test/install.html#on-linux" in result
