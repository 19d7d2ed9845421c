"""The Slack app manifest that we ship."""

from pathlib import Path

from jsonschema import Draft7Validator

from tests.specs import schema
from tests.specs.service import Service, load

MANIFEST = Path(__file__).parents[2] / "deploy/slack-manifest.yaml"


def check(spec, _):
    return schema.problems(Draft7Validator(spec), load(MANIFEST), MANIFEST.name)


SERVICE = Service("slack-manifest.json", "https://github.com/slackapi/manifest-schema", check)
