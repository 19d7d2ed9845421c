"""Plausible bugs, each of which breaks a promise, to show that the checker can fail.

Each is put into a forked gateway just before it serves, and into nothing else.
"""

import asyncio
from dataclasses import replace


def _put_off(method):
    """The method then returns at once, and does its work a little later."""
    waiting = set()

    async def later(*arguments):
        await asyncio.sleep(0.2)
        await method(*arguments)

    async def at_once(*arguments):
        waiting.add(asyncio.create_task(later(*arguments)))

    return at_once


def acknowledge_before_storing():
    from kt_gateway.chat.inbound.handler import InboundHandler

    InboundHandler.receive = _put_off(InboundHandler.receive)


def drop_turns_that_were_cut_off():
    from kt_engine.session.events import TurnFinished
    from kt_engine.turn import worker

    worker.crash_loop = lambda turn, attempts: TurnFinished("done")


def take_every_tool_for_repeatable():
    from kt_engine.session.events import ToolStarted
    from kt_engine.turn import calls

    calls.ToolStarted = lambda call, name, repeatable: ToolStarted(call, name, True)


def forget_the_marks():
    from kt_gateway.db.parts import Parts

    async def none(self, row):
        return {}

    Parts.of = none


def give_no_result_for_a_call_that_was_cut_off():
    from kt_engine.session.events import Outcome
    from kt_engine.session.history import History

    add_results = History._add_results

    def add_known(self, step):
        lost = {id for id, result in step.results.items() if result.outcome is Outcome.UNKNOWN}
        calls = tuple(call for call in step.message.calls if call.id not in lost)
        add_results(self, replace(step, message=replace(step.message, calls=calls)))

    History._add_results = add_known


def share_one_workspace():
    from kt_gateway.db.data_folder import DataFolder

    DataFolder.workspace = lambda self, audience: self.workspaces / "shared"


def recall_everyones_turns():
    """The tool `search_memory` keeps its bounds, so any leak is by what comes unasked."""
    from kt_engine.creature import memory

    class Unbounded(memory.SearchScope):
        @classmethod
        def of_conversation(cls, readable, *rest):
            return super().of_conversation(None, *rest)

    memory.SearchScope = Unbounded


def read_whatever_the_asker_may():
    """It forgets that others read the answer too."""
    from kt_gateway.chat.rooms.access import ChatAccess

    may_read = ChatAccess.may_read

    async def for_the_asker(self, there):
        return await may_read(self, there) or (await self._askers_rights(there.place)).read

    ChatAccess.may_read = for_the_asker


def let_an_outage_end_turns():
    from kt_gateway.core.outages.delays import FIXES

    FIXES.clear()


def keep_passages_only_in_memory():
    from kt_engine.session.events import MessageHeard
    from kt_engine.store.codec import EVENTS

    encode = EVENTS.encode

    def without_records(event):
        if isinstance(event, MessageHeard):
            event = replace(event, message=replace(event.message, records="", citations=()))
        return encode(event)

    EVENTS.encode = without_records


def share_one_sign_in():
    from kt_gateway.core.connections.connections import Connections

    client = Connections.client
    Connections.client = lambda self, owner, *rest: client(self, "anyone", *rest)


def store_tokens_in_clear():
    from kt_engine.store.vault import Vault

    Vault.encrypt = Vault.decrypt = lambda self, key, text: text


def forget_what_waits_for_a_sign_in():
    from kt_gateway.core.connections.connections import Connections

    async def nothing(self, ticket, text, owner):
        pass

    Connections.release = nothing


def rate_after_acknowledging():
    from kt_gateway.chat.inbound.handler import InboundHandler

    InboundHandler.reacted = _put_off(InboundHandler.reacted)


SABOTAGE = {
    "1": acknowledge_before_storing,
    "2": drop_turns_that_were_cut_off,
    "3": take_every_tool_for_repeatable,
    "4": forget_the_marks,
    "5": give_no_result_for_a_call_that_was_cut_off,
    "6": share_one_workspace,
    "7": keep_passages_only_in_memory,
    "8": share_one_sign_in,
    "9": rate_after_acknowledging,
    "vault": store_tokens_in_clear,
    "sign_in": forget_what_waits_for_a_sign_in,
    "recall": recall_everyones_turns,
    "read_chat": read_whatever_the_asker_may,
    "outages": let_an_outage_end_turns,
}
