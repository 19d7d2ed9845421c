"""What the requests and answers of all routes have in common."""

import base64
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Annotated, Generic, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, TypeAdapter

from kt_engine.store.log import NO_END
from kt_engine.util.text import well_formed
from kt_gateway.web.server.errors import ApiError

T = TypeVar("T")
K = TypeVar("K")

Position = Annotated[int, Field(ge=0, le=NO_END)]
Name = Annotated[
    str,
    Field(min_length=1, max_length=255),
    BeforeValidator(lambda name: well_formed(name).strip() if isinstance(name, str) else name),
]
Time = Annotated[float, PlainSerializer(lambda at: datetime.fromtimestamp(at, UTC), datetime)]


class Given(BaseModel):
    """What a caller sends. A misspelt key is refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Lenient(BaseModel):
    """A shape of OpenAI's, whose clients send keys that we have no use for."""

    model_config = ConfigDict(defer_build=True)


class View(BaseModel):
    """What a caller gets. `model_validate` takes it from any record with these fields."""

    model_config = ConfigDict(from_attributes=True, defer_build=True)


class Page(View, Generic[T]):
    items: list[T]
    next: str | None = Field(description="The `cursor` of the next page, if there is one.")


class Paging(Given):
    cursor: Name | None = None
    """The last page's `next`."""
    limit: Annotated[int, Field(ge=1, le=200)] = 50

    @property
    def to_fetch(self) -> int:
        """One more than is shown, which tells whether there is another page."""
        return self.limit + 1


class Cursor(Generic[K]):
    """The key of a page's last row, in a form that callers need not understand."""

    def __init__(self, key: TypeAdapter[K]) -> None:
        self._key = key

    def read(self, paging: Paging) -> K | None:
        if paging.cursor is None:
            return None
        try:
            return self._key.validate_json(base64.urlsafe_b64decode(paging.cursor + "=="))
        except ValueError:
            text = "`cursor` is not one of this listing's. Give the last page's `next`, or none"
            raise ApiError(400, "invalid_request", text, param="cursor") from None

    def cut(
        self, rows: Sequence[T], paging: Paging, key: Callable[[T], K]
    ) -> tuple[Sequence[T], str | None]:
        """The rows to show of those fetched, and the next page's cursor."""
        if len(rows) <= paging.limit:
            return rows, None
        last = self._key.dump_json(key(rows[paging.limit - 1]))
        return rows[: paging.limit], base64.urlsafe_b64encode(last).decode().rstrip("=")


BY_NUMBER = Cursor(TypeAdapter[int](Position))
BY_TIME = Cursor(TypeAdapter(tuple[float, str]))
BY_NAME = Cursor(TypeAdapter(str))
