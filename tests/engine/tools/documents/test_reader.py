from email.message import EmailMessage
from importlib.util import find_spec

import pytest

from kt_engine.tools.documents import reader
from kt_engine.tools.documents.reader import read_document
from kt_engine.tools.documents.records import ReadOptions, TooLargeError, UnreadableError
from tests.documents import SCAN, pages, slides, word, workbook, zipped


@pytest.mark.parametrize("name", ["a.csv", "a.md", "a.rst"])
async def test_plain_text_is_decoded_without_a_child(monkeypatch, name):
    monkeypatch.delattr(reader, "in_child")
    text = "名称,数量\n苹果手机,3\n笔记本电脑,5\n"
    assert (await read_document(text.encode("gbk"), name)).text == text


@pytest.mark.parametrize(
    "data, text",
    [
        (
            word("Pay by May", "Too soon"),
            'Pay by May\n\n## Comments\n\n- Ana, at "…Pay by May": Too soon',
        ),
        (slides("Plan", "Costs"), "--- slide 1 ---\nPlan\n--- slide 2 ---\nCosts"),
        (
            workbook(Costs=[["a", "b"], [1, 2.5]]),
            "--- sheet Costs ---\n| a | b |\n|---|---|\n| 1 | 2.5 |",
        ),
        (pages("One", "Two"), "--- page 1 ---\nOne\n--- page 2 ---\nTwo"),
    ],
    ids=["word", "slides", "workbook", "pdf"],
)
async def test_a_document_is_known_by_its_content(data, text):
    document = await read_document(data, "file")
    assert (document.text, document.left_out) == (text, "")


async def test_a_pdfs_table_keeps_its_columns():
    data = pages("Item) Tj ET BT 210 10 Td (Cost) Tj ET BT 210 -4 Td (12")
    _, header, row = (await read_document(data, "a.pdf")).text.splitlines()
    assert row.index("12") == header.index("Cost") > 10


async def test_scans_come_as_images_or_are_named():
    data = pages("Typed", SCAN, SCAN)
    assert "scans with no text, on page 2, 3" in (await read_document(data, "a.pdf")).left_out
    document = await read_document(data, "a.pdf", ReadOptions(scans=1))
    assert [bool(section.scan) for section in document.sections] == [False, True]
    assert (document.left_out, document.next_page) == ("Left out: page 3 of 3.", 3)


async def test_formulas_with_no_result_are_named():
    document = await read_document(workbook(A=[["a", "b"], [1, "=A2*2"]]), "a.xlsx")
    assert "no stored result" in document.left_out


async def test_headings_keep_their_anchors_if_asked():
    prose = "<p>Otters hold hands while they sleep, so that they stay together.</p>" * 6
    html = (
        f'<html><body><main>{prose}<section id="food"><h2>Food<a href="#food">¶</a></h2>{prose}'
        "</section></main></body></html>"
    ).encode()
    assert "## Food\n" in (await read_document(html, "a.html")).text
    assert (
        "## Food {#food}\n" in (await read_document(html, "a.html", ReadOptions(anchors=True))).text
    )


async def test_an_emails_attachment_is_named_and_can_be_read():
    mail = EmailMessage()
    mail["Subject"] = "Grüße"
    mail.set_content("Voilà", cte="base64")
    mail.add_attachment(word("Terms"), "application", "octet-stream", filename="terms.docx")
    document = await read_document(bytes(mail), "a.eml")
    assert document.text == "Subject: Grüße\n\nVoilà"
    assert "terms.docx" in document.left_out
    assert (
        await read_document(bytes(mail), "a.eml", ReadOptions(member="terms.docx"))
    ).text == "Terms"


@pytest.mark.parametrize(
    "name, data, cause",
    [
        ("a.pdf", pages("Secret", password="x"), "encrypted"),
        ("a.docx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
        ("a.docx", word("Torn")[:200], "damaged"),
        ("a.xlsx", bytes(100), "damaged"),
        ("a.bin", b"\0\1", "not text or a document"),
    ],
    ids=range(5),
)
async def test_what_cannot_be_read_names_the_cause(name, data, cause):
    with pytest.raises(UnreadableError, match=cause):
        await read_document(data, name)


@pytest.mark.parametrize("name, member", [("a.zip", "big"), ("a.docx", "")])
async def test_a_zip_that_states_too_large_a_size_is_not_unpacked(name, member):
    data = bytearray(zipped({"big": "text"}))
    size = data.index(b"PK\1\2") + 24
    data[size : size + 4] = (2**30).to_bytes(4, "little")
    with pytest.raises(TooLargeError, match="unpacks to over"):
        await read_document(bytes(data), name, ReadOptions(member=member))


async def test_a_heic_photo_that_cannot_be_shown_names_the_cause():
    cause = "damaged" if find_spec("pi_heif") else "the `heic` extra is not installed"
    with pytest.raises(UnreadableError, match=cause):
        await read_document(b"\0\0\0\x18ftypheic" + bytes(40), "a.heic", ReadOptions(scans=1))
