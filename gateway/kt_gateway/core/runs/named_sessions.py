"""Finds a run's named session, although a rename has changed what its id is derived from."""

from dataclasses import replace

from kt_engine.session.parties import PrincipalId, SessionId
from kt_engine.store.store import Store
from kt_gateway.core.runs.request import RunRequest
from kt_gateway.db.renames import Rename, reversed_renames


async def named_session(store: Store, request: RunRequest) -> SessionId | None:
    if request.session_name is None or not (renames := await reversed_renames(store.database)):
        return request.named_session
    versions = [request]
    for rename in renames:
        versions.append(_renamed(versions[-1], rename))
    # An old name can be used again, while the id derived from it stays with the renamed session.
    names = [request.session_name + "\0" * spare for spare in range(len(versions))]
    derived = (replace(v, session_name=name).named_session for v in versions for name in names)
    ids = list(dict.fromkeys(filter(None, derived)))
    found = {session.id: session for session in await store.sessions.get_many(ids)}
    ours = request.creature, request.audience
    own = (id for id in ids if id in found and (found[id].creature, found[id].audience) == ours)
    return next(own, None) or next(id for id in ids if id not in found)


def _renamed(request: RunRequest, rename: Rename) -> RunRequest:
    principal = PrincipalId(rename.principal(request.principal.id))
    return replace(
        request,
        principal=replace(request.principal, id=principal),
        creature=rename.creature(request.creature),
        targets=(),
        own_audience=rename.audience(request.audience),
    )
