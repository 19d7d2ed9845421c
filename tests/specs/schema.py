"""Checks a value against a JSON Schema, and says where it differs."""

import re

from jsonschema import Draft202012Validator, validators

from tests.specs.service import Problem

Strict = Draft202012Validator
OneOfAsAnyOf = validators.extend(Strict, {"oneOf": Strict.VALIDATORS["anyOf"]})


def problems(validator, value, where, test=""):
    for error in validator.iter_errors(value):
        for cause in _causes(error):
            path = re.sub(r"\[\d+\]", "[]", cause.json_path)
            what = cause.message
            if len(what) > 200:
                what = f"{what[:60]} … {what[-130:]}"
            yield Problem(f"{where} {path}", what, test)


def _causes(error):
    """Of the alternatives that a value failed, report the one that it came nearest to."""
    branches = {}
    for each in error.context:
        branches.setdefault(each.relative_schema_path[0], []).append(each)
    if not branches:
        return [error]
    nearest = min(
        branches.values(), key=lambda errors: (any(map(_other_kind, errors)), len(errors))
    )
    return [cause for each in nearest for cause in _causes(each)]


def _other_kind(error):
    if not error.relative_path:
        return error.validator == "type"
    return list(error.relative_path) in (["type"], ["role"])
