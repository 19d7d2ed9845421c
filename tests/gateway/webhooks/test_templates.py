"""Templates and settings, as `hooks test` and `check` show them."""

import json

import pytest
from typer.testing import CliRunner

from kt_gateway.cli import app
from tests.end_to_end.process import write_config
from tests.gateway.webhooks.sending import SECRET, hook

BODY = {
    "alerts": [{"values": {"A": 97}, "labels": {"items": "few", "host": "é<1>"}}],
    "issue": "seven",
    "note": "{{ 7 * 7 }} {% raw %}",
    "nothing": None,
    "count": 10**9,
}


@pytest.fixture
def kt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "body.json").write_text(json.dumps(BODY))
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.fixture
def trial(kt, tmp_path):
    def trial(*flags, **keys):
        write_config(tmp_path, webhooks={"a": hook(**{"prompt": "Go"} | keys)})
        result = kt("hooks", "test", "a", "body.json", "--json", *flags)
        plan = json.loads(result.output)
        assert result.exit_code == (1 if plan["status"] == "failed" else 0)
        assert not (tmp_path / "data").exists()
        return plan

    return trial


@pytest.mark.parametrize(
    ("template", "made"),
    [
        ("{{ body.alerts[0].values.A }}", "97"),
        ("{{ body.alerts | map(attribute='values') }}", '[{"A": 97}]'),
        ("{{ body.alerts[0].labels.items }}", "few"),
        (
            "{% for k, v in body.alerts[0].labels.items() %}{{ loop.index }}{{ k }}{% endfor %}",
            "1items2host",
        ),
        ("{{ body.alerts[0].labels | tojson }}", '{"items": "few", "host": "é<1>"}'),
        ("{{ body.issue.upper()[:2] }} {{ body.get('none', 'other') }}", "SE other"),
        ("{{ body.no.such[0].field | default('none') }}", "none"),
        ("{{ body.keys is defined }} {{ body.issue.title is defined }}", "false false"),
        ("({{ body.nothing }})", "()"),
        ("{{ body.note }}", "{{ 7 * 7 }} {% raw %}"),
        ("{{ '[a](b) `c`' | literal }} {{ '-' * 3 }} {{ 2 ** 3 * 1.5 }}", "`[a](b) 'c'` --- 12.0"),
    ],
)
def test_a_template_sees_the_payload_as_data(trial, template, made):
    assert trial(prompt=template)["prompt"] == made


@pytest.mark.parametrize(
    ("key", "template", "error"),
    [
        ("prompt", "{{ body.alerts[3].values }}", "`body.alerts[3]` is not in the delivery"),
        ("prompt", "{{ body.issue.title }}", "`body.issue.title` is not in"),
        ("prompt", "{{ body['values'] }}", '`body["values"]` is not in'),
        ("prompt", "{{ [body.lost] | tojson }}", "`body.lost` is not in"),
        ("prompt", "{{ body.__class__ }}", "is not in"),
        ("prompt", "{{ body.alerts.pop() }}", "unsafe"),
        ("prompt", "{{ body.issue + 1 }}", "concatenate"),
        ("prompt", "{{ '#' * body.count }}", "too large"),
        ("prompt", "{{ 2 ** body.count }}", "too large"),
        ("prompt", "{{ body.nothing }}", "nothing came out"),
        ("when", "body.action == 'opened'", "`body.action` is not in"),
        ("session", " {{ body.issue[:0] }} ", "came out empty"),
        ("session", "issue-{{ body.nothing }}", "null"),
        ("id", "{{ 'x' * 20000 }}", "over 10000 characters"),
    ],
)
def test_what_cannot_be_rendered_is_named_and_gives_no_prompt(trial, key, template, error):
    plan = trial(**{key: template})
    assert plan["error"].startswith(f"{key}: ") and error in plan["error"]
    assert plan["prompt"] == ""


def test_a_long_prompt_is_cut_and_says_so(trial):
    endless = "{% for a in range(99999) %}{% for b in range(99999) %}x{% endfor %}{% endfor %}"
    assert trial(prompt=endless)["prompt"] == "x" * 100_000 + "\n[The rest was cut off.]"


def test_headers_match_in_any_case_and_those_with_secrets_are_hidden(trial):
    hidden = ["Authorization", "Cookie", "X-Hub-Signature-256", "X-Api-Key", "X-Mine"]
    flags = [f"--header={name}: hush" for name in hidden]
    flags += ["-H", "X-Event: push", "-H", f"X-Copy: {SECRET}"]
    keys = {"header": "X-Mine", "prompt": "{{ headers }}"}
    plan = trial(*flags, when='headers["X-EVENT"] == headers["x-event"] == "push"', **keys)
    assert json.loads(plan["prompt"]) == {"x-event": "push", "x-copy": "[redacted]"}
    assert trial(*flags, when='"x-event" not in headers')["status"] == "ignored"


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("text: '{{ body.a'", "not valid Jinja"),
        ("text: '{{ issue.title }}'", "as in `body.issue`"),
        ("text: '{% if body.a %}{{ body.a | uper }}{% endif %}'", "Did you mean `upper`?"),
        ("text: '{% include \"x\" %}'", "cannot use other files"),
        ("when: '{{ body.a }}'", "with no braces"),
        ("id: body.order", "{{ body.order }}"),
        ("session: issue-{body.issue.number}", "{{ body.issue.number }}"),
        ("correlate_by: headers['x-id']", "same for every delivery"),
        ("when: body.a != null", "Write `none`"),
        ("when: body.a == opened", "quotes"),
        ("when: body.a = 1", "not valid Jinja"),
        ("session: ' '", "fill it in"),
        ("secret: ''", "it is empty"),
        ("secret: not base64!", "whsec_"),
        ("prefix: sha256=", "only with `verify: hmac | bearer`"),
        ("verify: gitlab", "'github'"),
        ("max_body: lots", "could not parse"),
    ],
)
def test_a_mistake_is_refused_with_its_line(kt, tmp_path, line, problem):
    key = line.partition(":")[0]
    usual = ["verify: standard-webhooks", "secret: whsec_c2VjcmV0LWtleQ", "prompt: Go"]
    lines = [line, *(other for other in usual if not other.startswith(key))]
    (tmp_path / "gateway.yaml").write_text("\n    ".join(["webhooks:\n  a:", *lines]))
    result = kt("check")
    assert result.exit_code == 2
    assert f"gateway.yaml:3: webhooks.a.{key}: " in result.output and problem in result.output


def test_a_webhook_needs_a_secret(kt, tmp_path):
    write_config(tmp_path, webhooks={"a": {"verify": "github", "prompt": "Go"}})
    assert "webhooks.a.secret: this key is required" in kt("check").output


def test_a_trial_reads_well_and_names_what_is_wrong_with_its_arguments(kt, tmp_path):
    keys = {"text": "Issue\x1b {{ body.issue }}", "session": "s", "deliver_to": "web:operator"}
    write_config(tmp_path, webhooks={"alerts": hook(prompt="One\nTwo", **keys)})
    assert kt("hooks", "test", "alerts", "body.json").output.splitlines() == [
        "It would be accepted.",
        "id: (none, so every delivery counts)",
        "session: s",
        "deliver_to: web:operator",
        "text, posted at once:",
        "  Issue  seven",
        "prompt, for assistant:",
        "  One",
        "  Two",
    ]
    for arguments, problem in [
        (("alert", "body.json"), "Did you mean `alerts`?"),
        (("alerts", "lost.json"), "No such file"),
        (("alerts", "gateway.yaml"), "400: the body is not valid JSON"),
        (("alerts", "body.json", "-H", "bare"), "`Name: value`"),
    ]:
        result = kt("hooks", "test", *arguments)
        assert result.exit_code == 2 and problem in result.output


def test_the_signing_key_is_the_configs_or_else_one_that_is_kept(kt, tmp_path):
    write_config(tmp_path)
    made = kt("hooks", "secret").output
    assert made.startswith("whsec_") and made == kt("hooks", "secret").output
    write_config(tmp_path, http={"signing_secret": "whsec_Z2l2ZW4ta2V5"})
    assert kt("hooks", "secret").output == "whsec_Z2l2ZW4ta2V5\n"
