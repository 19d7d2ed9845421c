"""The editor of a creature's draft, and what its buttons do."""

import asyncio
import os
from dataclasses import dataclass
from difflib import unified_diff
from pathlib import Path

from aiohttp import web

from kt_engine.config.files import real
from kt_engine.errors import KTError
from kt_engine.library.evals.cases import Case, Said, Words
from kt_engine.models.catalog import Models
from kt_engine.util.text import redact
from kt_gateway.core.services import Services
from kt_gateway.db.replays import Change
from kt_gateway.review.editing.drafts import CreatureDraft, DraftFile, Drafts
from kt_gateway.review.editing.files import digest, on_disk
from kt_gateway.review.editing.publishing import Publisher
from kt_gateway.review.trials import open_trials
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.shapes import Given, Name
from kt_gateway.web.server.caller import autosave
from kt_gateway.web.studio.page import PageContent, handler_of
from kt_gateway.web.studio.wording import cost, segment


class NewCreature(Given):
    name: Name
    base: Name


class Revision(Given):
    revision: str


class EditedFiles(Revision):
    files: dict[str, DraftFile]


class DraftMessage(Given):
    ask: Words
    history: tuple[Said, ...] = ()


@dataclass(frozen=True, slots=True)
class EditorFile:
    name: str
    edit: DraftFile
    on_disk: str | None
    also_used_by: list[str]
    is_writable: bool

    @property
    def disk_digest(self) -> str:
        return digest(self.on_disk)

    @property
    def is_in_conflict(self) -> bool:
        return self.edit.would_overwrite(self.on_disk)

    @property
    def diff(self) -> list[str]:
        """What publishing would do to the file."""
        texts = (self.on_disk or "").splitlines(), self.edit.text.splitlines()
        return list(unified_diff(*texts, n=1, lineterm=""))[3:]


@dataclass(frozen=True, slots=True)
class DraftCheck:
    problem: str = ""
    warnings: tuple[str, ...] = ()
    prompt: str = ""


def editor_routes(services: Services, publisher: Publisher) -> list[web.RouteDef]:
    async def publish(call: ApiCall, creature: str, body: Revision) -> web.Response:
        await publisher.publish(creature, body.revision)
        return _go_to(f"creatures/{segment(creature)}")

    async def go_back(call: ApiCall, creature: str, version: str) -> web.Response:
        await publisher.go_back(creature, version)
        return _go_to(f"creatures/{segment(creature)}")

    own = "/creatures/{creature}"
    return [
        web.post("/creatures", handler_of(create, services)),
        web.get(f"{own}/edit", handler_of(show, services)),
        web.post(f"{own}/draft", autosave(handler_of(save, services))),
        web.post(f"{own}/draft/chat", handler_of(chat, services)),
        web.post(f"{own}/draft/discard", handler_of(discard, services)),
        web.post(f"{own}/draft/publish", handler_of(publish, services)),
        web.post(f"{own}/versions/{{version}}/restore", handler_of(go_back, services)),
    ]


async def show(call: ApiCall, creature: str) -> PageContent:
    if not call.caller.may_change:  # A config may hold a secret, and a check runs its code.
        return PageContent("editor_locked.html", name=creature)
    services = call.services
    draft = await Drafts(services).open(creature)
    return PageContent(
        "editor.html",
        draft=draft,
        files=await asyncio.to_thread(_files, services, draft),
        verdict=await asyncio.to_thread(_check, services, draft),
        is_cluster=bool(services.settings.cluster),
    )


async def create(call: ApiCall, body: NewCreature) -> web.Response:
    await Drafts(call.services).create(body.name, body.base)
    return _go_to(f"creatures/{segment(body.name)}/edit")


async def save(call: ApiCall, creature: str, body: EditedFiles) -> web.Response:
    revision = await Drafts(call.services).save(creature, body.revision, body.files)
    return web.json_response({"revision": revision})


async def chat(call: ApiCall, creature: str, body: DraftMessage) -> web.Response:
    async with open_trials(call.services, creature, Change(draft=True)) as runner:
        result = await runner.run(Case(ask=body.ask, history=body.history).trial())
    remarks = [
        f"The turn failed: {result.failure}" if result.failure else "",
        "" if result.answer or result.failure else "It stayed silent",
        *(f"{made.name} ({made.handling})" for made in result.calls),
        *(f"Source: {source.title}" for source in result.sources),
        cost(result.usage.total_tokens, result.usage.usd),
    ]
    remark = " · ".join(filter(None, remarks))
    return web.json_response({"answer": redact(result.answer), "remark": redact(remark)})


async def discard(call: ApiCall, creature: str, body: Revision) -> web.Response:
    await Drafts(call.services).discard(creature, body.revision)
    is_live = creature in call.services.engine.creatures
    return _go_to(f"creatures/{segment(creature)}" if is_live else "creatures")


def _files(services: Services, draft: CreatureDraft) -> list[EditorFile]:
    """Prompts come first, since they are edited most."""
    folder, files = services.config.folder, []
    others = [each for each in services.engine.creatures.values() if each.name != draft.creature]
    for name, edit in Drafts(services).editable(draft).items():
        path = real(folder / name)
        users = [each.name for each in others if each.version and path in each.version.texts]
        is_writable = os.access(next(filter(Path.exists, path.parents)), os.W_OK)
        files.append(EditorFile(name, edit, on_disk(path), users, is_writable))
    return sorted(files, key=lambda file: not file.name.endswith((".md", ".txt")))


def _check(services: Services, draft: CreatureDraft) -> DraftCheck:
    def relative(text: str) -> str:
        return text.replace(f"{real(services.config.folder)}{os.sep}", "")

    try:
        loaded = draft.load(services, Models(services.config.models))
    except KTError as error:
        return DraftCheck(problem=relative(str(error)))
    return DraftCheck(warnings=tuple(map(relative, loaded.skipped)), prompt=loaded.system_prompt)


def _go_to(location: str) -> web.Response:
    return web.json_response({"location": location})
