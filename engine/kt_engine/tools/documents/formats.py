"""Chooses the parser for a file. All but plain text must be parsed in a child process."""

from dataclasses import replace
from typing import assert_never

from kt_engine.tools.documents import archives, mail, office, pdf, pictures, web_page
from kt_engine.tools.documents.detection import ZIP, kind_of
from kt_engine.tools.documents.paging import single
from kt_engine.tools.documents.records import ParsedDocument, ReadOptions, UnreadableError
from kt_engine.tools.documents.text import plain_text


def parse(data: bytes, name: str, options: ReadOptions) -> ParsedDocument:
    kind = kind_of(data, name, options.media_type)
    if options.member:
        if kind != "email" and not data.startswith(ZIP):
            raise UnreadableError("it has no members, as only a zip or an email does")
        inner = (mail if kind == "email" else archives).member(data, options.member)
        as_file = replace(options, member="", media_type=None, charset=None)
        return parse(inner, options.member, as_file)
    match kind:
        case "text":
            return single(plain_text(data, name, options), options)
        case "html":
            return web_page.read(data, options)
        case "pdf":
            return pdf.read(data, options)
        case "email":
            return mail.read(data, options)
        case "office":
            return office.read(data, name, options)
        case "heic":
            return pictures.read_heic(data, options)
        case _:
            assert_never(kind)
