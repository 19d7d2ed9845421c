"""End-to-end encryption. Keys are committed before anything that depends on them is sent."""

import asyncio
import logging
from collections.abc import Collection
from contextlib import suppress
from secrets import token_hex
from typing import Any, cast

import nio
from nio.crypto import Olm

import kt_adapters as ka
from kt_adapters.matrix.api import DEVICE_NAME, Api, Json, path
from kt_adapters.matrix.store import KeyStore, Store

ENCRYPTED = "m.room.encrypted"
log = logging.getLogger(__name__)
logging.getLogger("nio").setLevel(logging.ERROR)  # It warns of each key that is not here yet.


class Encryption:
    """One device's keys, and those that it shares with other people's devices."""

    def __init__(self, api: Api, store: Store, device: str) -> None:
        self._api, self._store = api, store
        self._olm = Olm(api.user, device, cast(Any, KeyStore(store, device)))
        self._known: set[str] = set()
        self._readers: dict[str, set[tuple[str, str, str]]] = {}
        self._sharing = asyncio.Lock()

    async def register(self) -> None:
        olm, device = self._olm, self._olm.device_id
        listed = await self._api.post("keys/query", device_keys={olm.user_id: [device]})
        keys = listed["device_keys"].get(olm.user_id, {}).get(device, {}).get("keys")
        if keys and olm.account.identity_keys["ed25519"] not in keys.values():
            raise ka.NeedsOperator(
                "this token's device has encryption keys that the gateway does not hold."
                " Give `password`, or the token of a new login"
            )
        olm.account.shared = bool(keys)
        self._store.put(f"owner {olm.account.identity_keys['curve25519']}", olm.user_id)
        if not keys:
            name = {"display_name": DEVICE_NAME}
            await self._api.call("PUT", path("devices/{}", device), json=name)
            await self._upload_keys()

    async def take(self, sync: Json) -> None:
        """Takes the room keys in a sync, and replaces the one-time keys that people have used."""
        olm, lists = self._olm, sync.get("device_lists", {})
        self._known -= {*lists.get("changed", ()), *lists.get("left", ())}
        for event in sync.get("to_device", {}).get("events", ()):
            if event["type"] == ENCRYPTED:
                try:
                    key = olm.handle_to_device_event(nio.ToDeviceEvent.parse_event(event))
                    if isinstance(key, nio.RoomKeyEvent):
                        self._store.put(f"owner {key.sender_key}", key.sender)
                except Exception as error:  # Anyone can send these, so none may end the link.
                    log.warning("A key from %s could not be read: %r", event["sender"], error)
                olm.save_account()
        await self._store.save()
        left = sync.get("device_one_time_keys_count", {}).get("signed_curve25519", 0)
        if left < olm.account.max_one_time_keys // 2:
            olm.uploaded_key_count = left
            with suppress(ka.Refused):  # After a restore, some of their ids may be taken.
                await self._upload_keys()

    def decrypt(self, room: str, event: Json) -> Json:
        """Returns the event as it is if it is not encrypted, or cannot be decrypted.

        Only its sender's own key opens it, or anyone could post a copy and be told what it says.
        """
        owner = self._store.values.get(f"owner {event['content'].get('sender_key')}")
        if event["type"] == ENCRYPTED and owner == event["sender"]:
            with suppress(Exception):  # Besides a missing key, nio raises many kinds for bad input.
                sealed = cast(Any, nio.MegolmEvent.from_dict(event))
                opened = self._olm.decrypt_megolm_event(sealed, room).source
                return event | {"type": opened["type"], "content": dict(opened["content"])}
        return event

    async def encrypt(self, room: str, members: Collection[str], content: Json) -> Json:
        """A new key is shared when the members' devices change, so a former one reads no more."""
        olm = self._olm
        async with self._sharing:
            await self._look_up({*members} - self._known)
            await self._open_sessions(list(members))
            devices = (d for user in members for d in olm.device_store.active_user_devices(user))
            sessions = ((d, olm.session_store.get(d.curve25519)) for d in devices)
            readers = {(d.user_id, d.id, session.id) for d, session in sessions if session}
            if readers != self._readers.get(room) or olm.should_share_group_session(room):
                self._readers.pop(room, None)
                await self._share(room, list(members))
                self._readers[room] = readers
            return olm.group_encrypt(room, {"type": "m.room.message", "content": content})

    async def _upload_keys(self) -> None:
        """They count as published at once, so that none is offered twice after a crash."""
        keys = self._olm.share_keys()
        self._olm.mark_keys_as_published()
        self._olm.save_account()
        await self._store.save()
        await self._api.post("keys/upload", **keys)
        self._olm.account.shared = True

    async def _look_up(self, users: set[str]) -> None:
        if not users:
            return
        self._known |= users  # A change that is reported during the call takes them out again.
        found: Json = {}
        try:
            query = {user: list[str]() for user in users}
            found = (await self._api.post("keys/query", device_keys=query))["device_keys"]
            self._olm.handle_response(nio.KeysQueryResponse(found, {}))
        finally:
            self._known -= users - found.keys()

    async def _open_sessions(self, members: list[str]) -> None:
        """A device that has no one-time key to give now is asked again at the next message."""
        olm = self._olm
        missing = olm.get_missing_sessions(members)
        for broken in olm.wedged_devices:
            missing.setdefault(broken.user_id, []).append(broken.id)
        olm.wedged_devices.clear()
        if missing:
            wanted = {
                user: dict.fromkeys(ids, "signed_curve25519") for user, ids in missing.items()
            }
            claimed = await self._api.post("keys/claim", one_time_keys=wanted)
            olm.handle_response(nio.KeysClaimResponse(claimed["one_time_keys"], {}))

    async def _share(self, room: str, members: list[str]) -> None:
        olm = self._olm
        olm.create_outbound_group_session(room)
        batches = list(olm.share_group_session_parallel(room, members))
        await self._store.save()
        for _, batch in batches:
            await self._api.call("PUT", f"sendToDevice/{ENCRYPTED}/{token_hex(12)}", json=batch)
        olm.outbound_group_sessions[room].mark_as_shared()
