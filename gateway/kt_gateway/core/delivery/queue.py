"""Decides what an address is sent next: replies to people first, and then what no one asked for."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from kt_adapters import Place
from kt_engine.session.parties import Address
from kt_engine.store.outbox import OutboxRow
from kt_gateway.core.delivery.digest import PILE, combine, digest_delivery
from kt_gateway.core.delivery.marks import Delivery, InterruptedDeliveryError
from kt_gateway.core.delivery.outlet import Outlet
from kt_gateway.core.delivery.whole_turns import joined, ready_rows, with_its_answer
from kt_gateway.db.addresses import Origin, run_in


class DeliveryQueue:
    """One address's pending rows, in two queues that each keep their order.

    The `posts` are those of runs, and the gateway's own notices once they have piled up.
    """

    def __init__(
        self, outlet: Outlet, address: Address, wakeup: asyncio.Event, closing: Callable[[], bool]
    ) -> None:
        self.is_stale = True
        """Whether the outbox may have changed since it was read."""
        self.awaits_a_turn = False
        """Whether some rows are left out until their turn ends."""
        self._outlet = outlet
        self._address = address
        self._wakeup = wakeup
        self._closing = closing
        self._replies: dict[int, OutboxRow] = {}
        self._posts: dict[int, OutboxRow] = {}
        self._has_room = False
        self._adapter = outlet.account.adapter

    async def refresh(self) -> None:
        if not self.is_stale:
            return
        self.is_stale, known = False, self._posts
        rows = await self._read(known)
        notices = {row.id for row in rows if row.output.text and not row.output.ref}
        piled = notices if len(notices) >= PILE else ()
        self._replies, self._posts = {}, {}
        for row in rows:
            is_post = row.id in known or row.id in piled or row.digest or _is_a_runs(row)
            (self._posts if is_post else self._replies)[row.id] = row

    async def _read(self, known: dict[int, OutboxRow]) -> list[OutboxRow]:
        if self._adapter.limits.whole_turns:
            ready, self.awaits_a_turn = await ready_rows(self._outlet.store, self._address)
            return ready
        rows = await self._outlet.store.outbox.pending(self._address, known)
        if known and any(row.digest and row.id not in known for row in rows):
            # That took two reads. A digest that was retried between them would be incomplete.
            rows = await self._outlet.store.outbox.pending(self._address)
        return rows

    def first(self) -> list[OutboxRow]:
        """The next row, with the others that go in its message. Empty if nothing is pending."""
        queue = (self._replies or self._posts).values()
        if not (row := next(iter(queue), None)):
            return []
        if row.digest:
            return [other for other in queue if other.digest == row.digest]
        return with_its_answer(row, queue) if self._adapter.limits.whole_turns else [row]

    def remove(self, rows: list[OutboxRow]) -> None:
        for row in rows:
            self._replies.pop(row.id, None)
            self._posts.pop(row.id, None)

    async def take(self, place: Place) -> Delivery:
        """A post first waits for room, so that all that comes meanwhile can join its digest."""
        [row, *_] = rows = self.first()
        if row.id in self._replies:
            return self._delivery(rows)
        origin = Origin.from_ref(row.output.ref)
        private = bool(origin and origin.standing.private)
        await self._wait_for_room(place, private)
        if not (rows := self.first()) or rows[0] != row:
            raise InterruptedDeliveryError
        is_alone = not row.digest and len(rows) == 1
        if is_alone and (combined := await combine(self._outlet, [*self._posts.values()])):
            self._posts.update((row.id, row) for row in combined)
            rows = combined
        return replace(self._delivery(rows), before_call=partial(self._use_room, place, private))

    def _delivery(self, rows: list[OutboxRow]) -> Delivery:
        if rows[0].digest:
            return digest_delivery(self._outlet, rows)
        return joined(rows, self._adapter) if rows[1:] else Delivery(rows[0], rows)

    async def _use_room(self, place: Place, private: bool) -> None:
        await self._wait_for_room(place, private)
        self._has_room = False

    async def _wait_for_room(self, place: Place, private: bool) -> None:
        """Waits until a post may make one call, and is interrupted by any reply."""
        await self._give_way()
        if self._has_room:
            return
        room = asyncio.create_task(self._outlet.pacer.room_for_post(place, private))
        try:
            await asyncio.sleep(0)  # it is done by now, unless it has to wait
            if not room.done():  # a needless wake-up would cut short the pause after a failure
                room.add_done_callback(lambda _: self._wakeup.set())
            while not room.done():
                if self._closing():
                    raise InterruptedDeliveryError(must_wait=True)
                await self._wakeup.wait()
                self._wakeup.clear()
                await self._give_way()
        finally:
            self._has_room = not room.cancel()

    async def _give_way(self) -> None:
        await self.refresh()
        if self._replies or not self._posts:
            raise InterruptedDeliveryError


def _is_a_runs(row: OutboxRow) -> bool:
    return run_in(row.output.ref) is not None
