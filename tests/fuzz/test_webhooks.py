"""No delivery gets in without the secret, and any body is parsed within the limits or refused."""

import hmac
import json
from base64 import b64encode

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from multidict import CIMultiDict

from kt_gateway.config.webhooks import WebhookSettings
from kt_gateway.webhooks.errors import RefusedError, RenderError, UnverifiedError
from kt_gateway.webhooks.payload import parse, verify
from kt_gateway.webhooks.templates import Template
from tests.fuzz.making import cases, json_of, text_of

NOW, KEY = 1_800_000_000, b"0123456789abcdef01234567"
SECRET = f"whsec_{b64encode(KEY).decode()}"
MULTIPART = "multipart/form-data; boundary=b"
FIELD = '--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n'
TEMPLATE = Template("prompt", "{{ body }} {{ body.a | default(1) }} {{ headers | tojson }}")


def settings(scheme="hmac"):
    return WebhookSettings(verify=scheme, secret=SECRET, prompt="Hi")


def signed(scheme, body):
    """The headers, and the part of them that takes the secret to make."""
    if scheme == "standard-webhooks":
        proof = b64encode(hmac.digest(KEY, b"id.%d.%b" % (NOW, body), "sha256")).decode()
        sent = {"id": "id", "timestamp": str(NOW), "signature": f"v1,{proof}"}
        return {f"webhook-{name}": value for name, value in sent.items()}, proof
    preamble = b"%d." % NOW if scheme == "stripe" else b""
    proof = hmac.digest(SECRET.encode(), preamble + body, "sha256").hex()
    return {
        "github": ({"x-hub-signature-256": f"sha256={proof}"}, proof),
        "stripe": ({"stripe-signature": f"t={NOW},v1={proof}"}, proof),
        "pagerduty": ({"x-pagerduty-signature": f"v1={proof}"}, proof),
        "grafana": ({"x-grafana-alerting-signature": proof}, proof),
        "hmac": ({"x-signature": proof}, proof),
        "bearer": ({"authorization": f"Bearer {SECRET}"}, SECRET),
    }[scheme]


def off_the_wire(text):
    return text.encode(errors="surrogatepass").decode(errors="surrogateescape")


schemes = st.sampled_from(
    ["github", "stripe", "pagerduty", "grafana", "hmac", "bearer", "standard-webhooks"]
)
noise = text_of("v1=", "v1,", "t=", "sha256=", ",", " ", "Bearer ", most=4).map(off_the_wire)


@cases(100)
@given(scheme=schemes, body=st.binary(max_size=20), patch=noise, data=st.data())
def test_headers_pass_only_while_they_hold_the_whole_proof(scheme, body, patch, data):
    hook, (headers, proof) = settings(scheme), signed(scheme, body)
    verify(hook, CIMultiDict(headers), body, NOW)
    if scheme != "bearer":
        with pytest.raises(UnverifiedError):
            verify(hook, CIMultiDict(headers), body + b" ", NOW)

    value = headers[name := data.draw(st.sampled_from(list(headers)))]
    start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(value))] * 2)))
    headers[name] = value[:start] + patch + value[end:]
    try:
        verify(hook, CIMultiDict(headers), body, NOW)
    except UnverifiedError as error:
        assert proof not in str(error)
    else:
        assert proof in "".join(headers.values())
        assert proof in value or headers[name].strip() == value


bodies = st.one_of(
    st.tuples(st.just("application/json"), json_of("a").map(json.dumps)),
    st.tuples(st.just("application/x-www-form-urlencoded"), text_of("a=", "&", "%ff", "%00", "+")),
    st.tuples(
        st.just(MULTIPART) | text_of(MULTIPART, "; boundary*=", "x''", most=3),
        text_of(
            *[FIELD, FIELD[:-4], "\r\n", "; filename*=", "; filename*0*=", "x''", "idna''"],
            "\r\nContent-Transfer-Encoding: base64",
            most=6,
        ).map(lambda part: f"{FIELD[:-4]}{part}\r\n\r\nv\r\n--b--\r\n"),
    ),
)


@cases(100)
@given(sent=bodies)
@example(sent=(MULTIPART, f"{FIELD[:-4]}; filename*=; filename*0*=\r\n\r\nv\r\n--b--"))
def test_a_body_is_refused_or_makes_a_prompt_that_can_be_stored(sent):
    kind, body = sent
    headers = [("Content-Type", off_the_wire(kind)), ("X-Signature", "the-signature")]
    try:
        prompt = TEMPLATE.render(parse(settings(), headers, body.encode(errors="surrogatepass")))
    except (RefusedError, RenderError) as error:
        prompt = str(error)
    assert prompt.encode() and "\0" not in prompt and "the-signature" not in prompt


@cases(30)
@given(value=st.text("a-\r\n é", max_size=8), count=st.sampled_from([1, 3]))
@example(value="a", count=1000)
def test_a_forms_fields_are_read_as_they_were_written(value, count):
    body = f"{FIELD}{value}\r\n" * count + "--b--\r\n"
    read = parse(settings(), [("Content-Type", MULTIPART)], body.encode()).body
    assert read == {"a": value if count == 1 else [value] * count}


TOO_MUCH = {
    "depth": ("application/json", "[" * 65 + "]" * 65, "64 deep"),
    "stack": ("application/json", "[" * 100_000, "64 deep"),
    "pairs": ("application/x-www-form-urlencoded", "a=1&" * 1001, "1000"),
    "parts": (MULTIPART, f"{FIELD}v\r\n" * 1001 + "--b--", "1000"),
    "heading": (MULTIPART, FIELD[:-4] + '; b="' + ";" * 500_000 + "\r\n\r\nv\r\n--b--", "2000"),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_a_body_beyond_a_limit_is_told_the_limit(name):
    kind, body, limit = TOO_MUCH[name]
    with pytest.raises(RefusedError, match=limit):
        parse(settings(), [("Content-Type", kind)], body.encode())
