"""Checks the bot's setup. It never polls, since that would end a running gateway's poll."""

from collections.abc import AsyncIterator
from contextlib import suppress
from urllib.parse import urlsplit

from telegram import Bot, WebhookInfo

from kt_adapters.contract import Credential, Finding, Guide
from kt_adapters.errors import NeedsOperator, Refused
from kt_adapters.spec import Setup
from kt_adapters.telegram.settings import TelegramSettings

GUIDE = Guide(
    (Credential("token", "TELEGRAM_BOT_TOKEN", "send /newbot to https://t.me/BotFather"),),
    own_id="a number, not your @name",
)


async def checkup(bot: Bot, setup: Setup[TelegramSettings]) -> AsyncIterator[Finding]:
    try:
        me = await bot.get_me()
    except NeedsOperator as error:
        fix = "@BotFather shows it under /mybots > your bot > API Token"
        yield Finding("fault", str(error), fix, key="token")
        return
    yield Finding("ok", f"the token is that of @{me.username}: https://t.me/{me.username}")
    if me.can_join_groups is False:
        fix = "If it is to join any, send /setjoingroups to @BotFather"
        yield Finding("warning", "the bot cannot be added to groups", fix)
    elif not me.can_read_all_group_messages:
        yield Finding(
            "warning",
            "privacy mode is on, so in groups it hears only commands and replies. DMs work",
            "Make it an admin of each group. Or send /setprivacy to @BotFather, choose Disable,"
            " and add it to the groups again",
        )
    with suppress(Refused):  # a self-hosted server may lack the method
        info = await bot.get_webhook_info()
        if setup.settings.mode == "webhook":
            yield _webhook(info, setup.request_url)
        elif info.url:
            yield _foreign(info.url, "removes it when it starts, in order to poll")


def _webhook(info: WebhookInfo, ours: str | None) -> Finding:
    if ours is None:
        fix = "Set `http.public_url` to the gateway's HTTPS address, or use `mode: polling`"
        return Finding("fault", "`mode: webhook` has no address to give Telegram", fix)
    if not info.url:
        return Finding("ok", "no webhook is set yet. The gateway sets it when it starts")
    if info.url != ours:
        return _foreign(info.url, "replaces it when it starts")
    if info.pending_update_count and info.last_error_message:
        return Finding(
            "warning",
            f"{info.pending_update_count} updates wait. Telegram's last error in delivering"
            f" one: {info.last_error_message}",
            "If the gateway is running, check `http.public_url`, its certificate and the proxy",
        )
    return Finding("ok", f"the webhook is set to {ours}")


def _foreign(url: str, fate: str) -> Finding:
    # Only the host is named: the path of a webhook is often its secret.
    return Finding(
        "warning",
        f"the bot has a webhook at {urlsplit(url).hostname}, and the gateway {fate}",
        "If another program still uses this bot, give the gateway a bot of its own",
    )
