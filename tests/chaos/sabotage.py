"""Plausible bugs, each of which breaks a promise, to show that the checker can fail.

Each is put into a forked gateway just before it serves, and into nothing else.
"""

import asyncio
from dataclasses import replace


def acknowledge_before_storing():
    from kt_gateway.chat.inbound.handler import InboundHandler

    receive, waiting = InboundHandler.receive, set()

    async def later(self, message):
        await asyncio.sleep(0.2)
        await receive(self, message)

    async def at_once(self, message):
        waiting.add(asyncio.create_task(later(self, message)))

    InboundHandler.receive = at_once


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


SABOTAGE = {
    "1": acknowledge_before_storing,
    "2": drop_turns_that_were_cut_off,
    "3": take_every_tool_for_repeatable,
    "4": forget_the_marks,
    "5": give_no_result_for_a_call_that_was_cut_off,
    "6": share_one_workspace,
    "recall": recall_everyones_turns,
    "read_chat": read_whatever_the_asker_may,
    "outages": let_an_outage_end_turns,
}
