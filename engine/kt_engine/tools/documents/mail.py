"""An email's headers and text. Its attachments are its members."""

from dataclasses import replace
from email import message_from_bytes, policy
from email.message import EmailMessage, MIMEPart

from kt_engine.tools.documents import web_page
from kt_engine.tools.documents.paging import lacking, single
from kt_engine.tools.documents.records import ParsedDocument, ReadOptions, UnreadableError
from kt_engine.tools.documents.text import plain_text


def read(data: bytes, options: ReadOptions) -> ParsedDocument:
    message = message_from_bytes(data, EmailMessage, policy=policy.default)
    headers = ("From", "To", "Cc", "Date", "Subject")
    lines = [f"{header}: {message[header]}" for header in headers if message[header]]
    for body in _bodies(message):
        content, declared = _content(body), ReadOptions(charset=body.get_content_charset())
        is_html = body.get_content_subtype() == "html"
        text = (
            web_page.read(content, declared).text if is_html else plain_text(content, "", declared)
        )
        lines += ["", text.strip()]
    names = tuple(_attachments(message))
    title = str(message["Subject"] or "")
    document = replace(single("\n".join(lines), options, title), members=names)
    return lacking(document, f"Left out: the attachments ({', '.join(names)})." if names else "")


def member(data: bytes, name: str) -> bytes:
    attachments = _attachments(message_from_bytes(data, EmailMessage, policy=policy.default))
    if name not in attachments:
        raise UnreadableError(f"it has no attachment named {name!r}")
    return _content(attachments[name])


def _bodies(message: EmailMessage) -> list[MIMEPart]:
    body = message.get_body(("plain", "html"))
    return _texts(message) or ([body] if body else [])


def _texts(part: MIMEPart) -> list[MIMEPart]:
    """The texts that are no files, in order. Of alternatives, a plain one is taken."""
    if part.is_attachment() or part.get_filename():
        return []
    if part.get_content_maintype() != "multipart":
        return [part] if part.get_content_type() in ("text/plain", "text/html") else []
    groups = [texts for child in part.iter_parts() if (texts := _texts(child))]
    if part.get_content_subtype() == "alternative":
        return min(groups, key=lambda texts: texts[0].get_content_subtype() == "html", default=[])
    return [text for texts in groups for text in texts]


def _attachments(message: EmailMessage) -> dict[str, MIMEPart]:
    found: dict[str, MIMEPart] = {}
    bodies = _bodies(message)
    for number, part in enumerate(message.walk()):
        is_alternative = part.get_content_maintype() == "text" and not part.get_filename()
        is_container = part.get_content_maintype() == "multipart"
        if part not in bodies and not is_alternative and not is_container:
            name = part.get_filename() or ("message.eml" if part.is_multipart() else "attachment")
            found[f"{number}-{name}" if name in found else name] = part
    return found


def _content(part: MIMEPart) -> bytes:
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else bytes(part.get_content())
