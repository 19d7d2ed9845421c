"""Keeps the files of each version that goes live, so that the operator can go back to it."""

import asyncio
import json
import logging

from kt_engine.creature.version import Version
from kt_engine.errors import NotFoundError, StoreError
from kt_engine.store.vault import VaultKey
from kt_gateway.core.services import Services
from kt_gateway.db.versions import StoredVersion, VersionTable
from kt_gateway.review.editing.drafts import Changes, CreatureDraft, DraftFile
from kt_gateway.review.editing.files import digest, on_disk, own_texts

log = logging.getLogger(__name__)

_KEY = VaultKey("gateway", "editor", "version")


async def keep_live_versions(services: Services) -> None:
    """Called at start-up and after each reload, so that an edit on disk makes a version too."""
    try:
        for name, creature in services.engine.creatures.items():
            if creature.version:
                await _keep(services, name, creature.version)
    except StoreError as error:
        log.error("The creatures' versions were not stored: %s", error)


async def _keep(services: Services, creature: str, version: Version) -> None:
    """A version that is already live is stored again, since the key may have been replaced."""
    config, store = services.config, services.store
    table = VersionTable(store.database)
    since = [each.live_at for each in await table.latest(creature, 1) if each.id == version.id]
    live_at = since[0] if since else store.clock.now()
    stored = StoredVersion(version.id, version.model, config.creatures[creature], live_at)
    texts = await asyncio.to_thread(own_texts, version, config.folder)
    body = services.connections.vault.encrypt(_KEY, json.dumps(texts)) if texts else ""
    await store.database.commit(*table.go_live(creature, stored, body))


async def draft_of_version(services: Services, creature: str, version: str) -> CreatureDraft:
    """Returns the changes that lead back to a version. They replace only texts that are kept."""
    config, kept, references = services.config, {}, {}
    for id, reference, body in await VersionTable(services.store.database).files(creature):
        if text := services.connections.vault.decrypt(_KEY, body) if body else "{}":
            kept[id], references[id] = json.loads(text), reference
    if version not in kept or creature not in config.creatures:
        raise NotFoundError(
            f"the files of `{creature}` at version {version} are not kept, or their key is lost"
        )
    files = {}
    for name, text in kept[version].items():
        now = await asyncio.to_thread(on_disk, config.folder / name)
        is_kept = any(texts.get(name) == now for texts in kept.values())
        files[name] = DraftFile(text=text, base=digest(now) if is_kept else "")
    replaces = config.creatures[creature]
    return CreatureDraft(
        creature, Changes(reference=references[version], replaces=replaces, files=files)
    )
