"""Why a delivery is not taken."""

from http import HTTPStatus

from kt_engine.errors import KTError


class RefusedError(KTError):
    """Nothing was stored. The message is for the sender."""

    status = HTTPStatus.BAD_REQUEST


class UnverifiedError(RefusedError):
    status = HTTPStatus.UNAUTHORIZED


class BodyTooLargeError(RefusedError):
    status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE


class BackloggedError(RefusedError):
    status = HTTPStatus.SERVICE_UNAVAILABLE


class RenderError(KTError):
    """A template does not fit a delivery."""
