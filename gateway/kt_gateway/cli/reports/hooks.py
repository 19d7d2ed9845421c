"""What `hooks list`, `hooks history` and `hooks test` show."""

import re
import textwrap
from dataclasses import asdict

from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError
from kt_engine.store.store import Store
from kt_engine.util.text import scrubbed, title_of
from kt_gateway.cli.common import Report, iso, run_facts
from kt_gateway.config.destinations import Callback
from kt_gateway.config.load import Config
from kt_gateway.config.webhooks import WebhookSettings
from kt_gateway.core.runs.pools import webhook_pool
from kt_gateway.db.addresses import address_of, describe
from kt_gateway.db.runs import RunTable
from kt_gateway.webhooks.errors import RefusedError
from kt_gateway.webhooks.hook import Hook, HookPlan, Ignored, source_of
from kt_gateway.webhooks.payload import check_size, parse


async def listing(config: Config, store: Store) -> Report:
    table, lines, data = RunTable(store), [], []
    backlogs = await table.backlogs()
    for name, hook in config.settings.webhooks.items():
        last = next(iter(await table.history(source_of(name), 1)), None)
        creature, recipients = config.creature_of(hook), _recipients(hook)
        path, queued = f"/hooks/{name}", backlogs.get(webhook_pool(name), 0)
        lines.append(
            f"{path}  {hook.verify}  {creature} -> {', '.join(recipients) or 'no chat'}"
            f"  {queued} queued  {f'last {last.status} {iso(last.due_at)}' if last else 'no runs'}"
        )
        facts = {"name": name, "path": path, "verify": hook.verify, "creature": creature}
        latest = last and {"status": last.status, "at": iso(last.due_at)}
        data.append({**facts, "deliver_to": recipients, "queued": queued, "last": latest})
    return Report(lines or ["There are no webhooks. Add one under `webhooks`."], data)


async def history(config: Config, store: Store, name: str, limit: int) -> Report:
    if not (runs := await RunTable(store).history(source_of(name), limit)):
        _require(config, name)  # one that was removed still has its history
    lines = [
        f"{iso(run.due_at)}  {run.status}  {run.id}  {run.tokens} tokens  ${run.usd:.4f}"
        f"  {run.error or title_of(run.reply)!r}"
        for run in runs
    ]
    return Report(lines or ["It has no runs yet."], [*map(run_facts, runs)])


def trial(config: Config, name: str, headers: list[str], raw: bytes) -> tuple[Report, bool]:
    """Returns the report, and whether the webhook's templates fit the delivery."""
    _require(config, name)
    hook = Hook(config, name)
    try:
        check_size(hook.settings, len(raw))
        plan = hook.plan(parse(hook.settings, map(_header, headers), raw))
    except RefusedError as error:
        raise ConfigError(f"it would be answered {error.status}: {error}") from None
    if isinstance(plan, Ignored):
        data = {"status": "ignored", "reason": plan.reason}
        return Report([f"It would be ignored: {plan.reason}."], data), True
    facts = {
        "status": "failed" if plan.error else "accepted",
        "creature": hook.creature,
        "deliver_to": _recipients(hook.settings),
    }
    return Report(_described(hook, plan), facts | asdict(plan)), not plan.error


def _session(plan: HookPlan) -> str:
    own = plan.session or "(a fresh one)"
    shared = ", ".join(plan.correlate_by)
    return f"{own}, unless an earlier delivery had one of: {shared}" if shared else own


def _described(hook: Hook, plan: HookPlan) -> list[str]:
    lines = [f"It would fail: {plan.error}" if plan.error else "It would be accepted."]
    if "`headers" in plan.error:
        lines.append("Give headers with --header. Those that hold secrets are never visible.")
    if plan.text or plan.prompt:
        lines += [
            f"id: {plan.id or '(none, so every delivery counts)'}",
            f"session: {_session(plan)}",
            f"deliver_to: {', '.join(_recipients(hook.settings)) or '(only the result URL)'}",
        ]
    if plan.text:
        lines += ["text, posted at once:", textwrap.indent(plan.text, "  ")]
    if plan.prompt:
        lines += [f"prompt, for {hook.creature}:", textwrap.indent(plan.prompt, "  ")]
    # A saved payload is someone else's writing, and must not drive the terminal.
    return [scrubbed(line, keep="\n\t") for line in lines]


def _header(given: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"\s*([\w.-]+)\s*[:=](.*)", given)):
        raise ConfigError("write each --header as `Name: value`")
    return match[1], match[2].strip()


def _recipients(hook: WebhookSettings) -> list[str]:
    return [
        to.name if isinstance(to, Callback) else describe(address_of(to.account, to.place))
        for to in hook.deliver_to
    ]


def _require(config: Config, name: str) -> None:
    if name not in (names := config.settings.webhooks):
        hint = nearest(name, names) if names else "The config has no `webhooks`"
        raise ConfigError(f"there is no webhook `{name}`. {hint}")
