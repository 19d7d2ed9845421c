"""Each sender's scheme, through the gateway's own port."""

import asyncio
import json
from base64 import b64encode
from datetime import UTC, datetime
from urllib.parse import urlencode, urlsplit

import pytest
from standardwebhooks import Webhook

from tests.gateway.webhooks.sending import SECRET, digest, from_github, hook, post, runs

KEY = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
BODY = json.dumps({"word": "cheese", "id": "evt_1", "event": {"id": "01A"}}).encode()
OLD = "0" * 64


def standard(brand):
    def sign(body, at):
        signature = Webhook(KEY).sign("msg_1", datetime.fromtimestamp(at, UTC), body)
        given = {"id": "msg_1", "timestamp": str(at), "signature": f"v1,b2xk {signature}"}
        return {f"{brand}-{name}": value for name, value in given.items()}

    return sign


SENDERS = {
    "github": ({"verify": "github"}, lambda body, at: from_github(body, "issues", "d-1")),
    "standard": ({"verify": "standard-webhooks", "secret": KEY}, standard("webhook")),
    "svix": ({"verify": "standard-webhooks", "secret": KEY}, standard("svix")),
    "stripe": (
        {"verify": "stripe"},
        lambda body, at: {"Stripe-Signature": f"t={at},v1={OLD},v1={digest(b'%d.' % at + body)}"},
    ),
    "pagerduty": (
        {"verify": "pagerduty"},
        lambda body, at: {"X-PagerDuty-Signature": f"v1={OLD}, v1={digest(body)}"},
    ),
    "grafana": (
        {"verify": "grafana"},
        lambda body, at: {"X-Grafana-Alerting-Signature": digest(body)},
    ),
    "grafana-timed": (
        {"verify": "grafana", "header": "X-Sig", "timestamp_header": "X-At"},
        lambda body, at: {"X-Sig": digest(b"%d:" % at + body), "X-At": str(at)},
    ),
    "hex": (
        {"verify": "hmac", "header": "X-Sig", "prefix": "sha256="},
        lambda body, at: {"X-Sig": f"sha256={digest(body)}"},
    ),
    "base64": (
        {"verify": "hmac"},
        lambda body, at: {"X-Signature": b64encode(bytes.fromhex(digest(body))).decode()},
    ),
    "bearer": ({}, lambda body, at: {"Authorization": f"bearer {SECRET}"}),
    "token": ({"header": "X-Gitlab-Token"}, lambda body, at: {"X-Gitlab-Token": SECRET}),
}
WITH_ID = {"github", "standard", "svix", "stripe", "pagerduty"}
TIMED = ["standard", "svix", "stripe", "grafana-timed"]


@pytest.fixture
async def send(world):
    hooks = {name: hook(max_concurrent=0, **keys) for name, (keys, _) in SENDERS.items()}
    other = {"secret": "whsec_b3RoZXIta2V5"}
    await world.start(webhooks=hooks | {f"{n}-rekeyed": h | other for n, h in hooks.items()})

    async def send(name, body=BODY, at=None, to=None):
        headers = SENDERS[name][1](BODY, int(at or world.clock.now()))
        return (await post(world, to or name, body, headers)).status

    return send


async def test_each_scheme_takes_its_sender_and_knows_a_repeat_by_the_senders_id(world, send):
    for name in SENDERS:
        assert (name, await send(name), await send(name)) == (name, 202, 202)
        assert (name, len(await runs(world, name))) == (name, 1 if name in WITH_ID else 2)


async def test_no_signature_another_secret_or_a_changed_body_is_refused(world, send, caplog):
    for name in SENDERS:
        assert (name, (await post(world, name, BODY, {})).status) == (name, 401)
        assert (name, await send(name, to=f"{name}-rekeyed")) == (name, 401)
        if name not in ("bearer", "token"):
            assert (name, await send(name, b"not even JSON")) == (name, 401)
    assert await world.store.database.query("SELECT id FROM runs") == []
    assert "Webhook github-rekeyed answered 401: the signature is wrong" in caplog.text
    for _ in range(20):
        await post(world, "github", BODY, {})
    assert caplog.text.count("Webhook github answered") == 5


async def test_a_signed_timestamp_must_be_near_the_gateways_clock(world, send):
    world.clock.skip(86400)
    for name in TIMED:
        statuses = [await send(name, at=world.clock.now() + off) for off in (-400, 400, -200)]
        assert (name, statuses) == (name, [401, 401, 202])


async def test_odd_bytes_in_any_header_of_a_scheme_are_only_a_wrong_signature(world, send):
    async def status(name, headers):
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", urlsplit(world.gateway.url).port
        )
        lines = [f"POST /hooks/{name} HTTP/1.1", "Host: here", f"Content-Length: {len(BODY)}"]
        lines += [f"{key}: {value}" for key, value in headers.items()]
        writer.write("\r\n".join([*lines, "", ""]).encode("latin-1") + BODY)
        line = await reader.readline()
        writer.close()
        return int(line.split()[1])

    for name, (_, sign) in SENDERS.items():
        good = sign(BODY, int(world.clock.now()))
        assert await status(name, good) == 202
        for key in good.keys() - {"Content-Type", "X-GitHub-Event", "X-GitHub-Delivery"}:
            for odd in (good[key] + "\xff", "\xc3\xa9,=", "t=\xb2,v1=", "9" * 5000, ""):
                assert (name, key, await status(name, good | {key: odd})) == (name, key, 401)
    odd_id = from_github(BODY, "issues", "\xff\xfe")
    assert await status("github", odd_id) == 202


async def test_the_published_examples_of_github_and_standard_webhooks_verify(world):
    github = hook(verify="github", secret="It's a Secret to Everybody")
    spec = hook(verify="standard-webhooks", secret=KEY, when="false")
    await world.start(webhooks={"github": github, "spec": spec})
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    answer = await post(world, "github", b"Hello, World!", {"X-Hub-Signature-256": signature})
    assert "not valid JSON" in answer.body["error"]
    await world.stop()
    world.clock.skipped = 1614265330 - world.clock.now()
    await world.start()
    headers = {
        "webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
        "webhook-timestamp": "1614265330",
        "webhook-signature": "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
    }
    assert (await post(world, "spec", b'{"test": 2432232314}', headers)).status == 200


async def test_github_may_send_a_form_and_its_ping_does_nothing(world):
    await world.start(webhooks={"github": hook(verify="github")})
    ping = b'{"zen": "Keep it simple."}'
    answer = await post(world, "github", ping, from_github(ping, "ping", "d-0"))
    assert (answer.status, answer.body["status"]) == (200, "ignored")
    assert await runs(world, "github") == []
    form = urlencode({"payload": BODY}).encode()
    kind = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = await post(world, "github?wait=20", form, from_github(form, "issues", "d-1") | kind)
    assert answer.body["reply"] == "re cheese"
