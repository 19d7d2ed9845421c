"""Files, in and out."""

from collections.abc import AsyncGenerator

from aiohttp import ClientResponse
from yarl import URL

from kt_adapters.errors import RateLimited, Refused, Unreachable
from kt_adapters.messages import Attachment, MessageId, Upload
from kt_adapters.slack.api import Api
from kt_adapters.slack.failures import lacks_scope, posting, reading, retry_after
from kt_adapters.slack.text import escape

_PIECE = 2**16


async def download(api: Api, attachment: Attachment) -> AsyncGenerator[bytes, None]:
    # A file that is linked from another service has that service's URL.
    if not _is_slacks(attachment.handle, api.client.base_url):
        raise Refused(f"{attachment.name} is not a file that Slack holds for this workspace")
    # aiohttp drops this header at a redirect to another origin.
    headers = {"Authorization": f"Bearer {api.client.token}"}
    with reading():
        async with api.session.get(
            attachment.handle, headers=headers, proxy=api.client.proxy
        ) as response:
            if _is_sign_in(response):
                raise Refused(f"Slack did not hand over the file: {lacks_scope('files:read')}")
            _expect_success(response)
            async for piece in response.content.iter_chunked(_PIECE):
                yield piece


async def upload(api: Api, file: Upload) -> MessageId:
    """Returns the file's id: Slack makes the message later, and does not say which it is.

    The SDK's one-call helper would read the whole file on the event loop, and hide which of the
    three steps failed. Only the last can post anything.
    """
    client = api.client
    try:
        size, data = file.path.stat().st_size, file.path.open("rb")
    except OSError as error:
        raise Refused(f"cannot read {file.name}: {error.strerror}") from None
    with data, reading():
        slot = await client.files_getUploadURLExternal(filename=file.name, length=size)
        async with api.session.post(slot["upload_url"], data=data, proxy=client.proxy) as response:
            _expect_success(response)
    with posting():
        await client.files_completeUploadExternal(
            files=[{"id": slot["file_id"], "title": file.name}],
            channel_id=file.place.chat,
            thread_ts=file.place.thread,
            initial_comment=escape(file.caption) or None,
        )
    return MessageId(slot["file_id"])


def _is_slacks(address: str, api_url: str) -> bool:
    try:
        url, api = URL(address), URL(api_url)
        if (url.scheme, url.host, url.port) == (api.scheme, api.host, api.port):
            return True
    except ValueError:
        return False
    return url.scheme == "https" and (url.host or "").endswith((".slack.com", ".slack-gov.com"))


def _is_sign_in(response: ClientResponse) -> bool:
    # A real HTML file is served as a download.
    is_page = response.content_type == "text/html" and response.content_disposition is None
    return response.status in (401, 403) or (response.status == 200 and is_page)


def _expect_success(response: ClientResponse) -> None:
    if response.status == 429:
        raise RateLimited(retry_after(response.headers))
    if response.status != 200:
        kind = Unreachable if response.status >= 500 else Refused
        raise kind(f"Slack's file server answered with HTTP {response.status}")
