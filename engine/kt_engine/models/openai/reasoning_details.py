"""OpenRouter's `reasoning_details`, which come in fragments and must go back whole."""

from kt_engine.models.exchange import Json

_TEXT_FIELDS = {"reasoning.text": "text", "reasoning.summary": "summary"}


def add_fragment(details: list[Json], fragment: Json) -> None:
    """Continues the last detail, or begins another. A signature ends a detail."""
    field, last = _TEXT_FIELDS.get(fragment.get("type", "")), details[-1] if details else {}
    is_same = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
    if field and is_same and not last.get("signature"):
        text = (last.get(field) or "") + (fragment.get(field) or "")
        last |= {key: value for key, value in fragment.items() if value} | {field: text}
    else:
        details.append(dict(fragment))


def with_call_ids(details: list[Json], ids: dict[str, str]) -> list[Json]:
    """A detail can name the call that it signs, which may since have been given a new id."""
    return [d | {"id": ids[d["id"]]} if d.get("id") in ids else d for d in details]
