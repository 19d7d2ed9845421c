"""/api/users, which are those whom the token's holder asks for."""

import secrets

from kt_engine.errors import NotFoundError
from kt_engine.session.parties import Audience, Principal
from kt_engine.store.notes import Notes
from kt_gateway.core.services import Services
from kt_gateway.db.erasures import Erasure, Erasures
from kt_gateway.maintenance.deletion import Eraser
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.shapes import View
from kt_gateway.web.server.caller import api_user
from kt_gateway.web.server.errors import ApiError


class Erased(View):
    user: str
    sessions: int
    """How many of their sessions there were."""


async def erase_user(call: ApiCall, user: str) -> Erased:
    """Erase a user's sessions, notes and files.

    They are out of reach at once, and the database is scrubbed soon after.
    """
    services, store, erased = call.services, call.services.store, api_user(user.strip())
    if not (call.caller.is_operator or call.caller.sender.id == erased.id):
        raise ApiError(403, "forbidden", "only the operator and that user can erase their data")
    if not await _has_data(services, erased):
        raise NotFoundError(f"nothing is kept of the user `{user[:100]}`. Check the spelling")
    erasure = Erasure(
        id=secrets.token_hex(8),
        person=erased.id,
        former_ids=(),
        users=(),
        last_output=await store.outbox.last_id(),
    )
    erasures = Erasures(store)
    await store.database.commit(*await erasures.begin(erasure))
    sessions = await erasures.sessions(erasure)
    await Eraser.serving(services).clear(erasure)
    return Erased(user=erased.name, sessions=len(sessions))


async def _has_data(services: Services, user: Principal) -> bool:
    audience, folder = Audience("service", user.id), services.folder
    return bool(
        await services.store.sessions.any_of(audience)
        or await services.runs.table.history(user.id, 1)
        or await Notes(services.store).read((audience,))
        or folder.workspace(audience).exists()
        or folder.media(audience).exists()
    )
