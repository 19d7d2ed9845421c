"""What the gateway is given of a mail, in the forms in which clients write it."""

import json
from email import message_from_bytes

import pytest

from kt_adapters import Author, Chunk, Outgoing, Place, Refused, Upload
from kt_adapters.email.incoming import envelope, with_body
from kt_adapters.email.outgoing import compose

BOT = "bot@example.net"
REPLY = f"Subject: Re: Plans\nIn-Reply-To: <kt.a1.{'0' * 24}@example.net>\n"


def read(text, encoding="utf-8"):
    raw = text.replace("\n", "\r\n").encode(encoding)
    message = envelope(message_from_bytes(raw), Author("ana@example.org", "Ana"), BOT, 0)
    return with_body(message, raw, 1, {"status"})


def multipart(kind, *parts):
    body = "".join(f"--{kind}\n{part}\n" for part in parts)
    return f"Content-Type: multipart/{kind}; boundary={kind}\n\n{body}--{kind}--\n"


QUOTES = {
    "gmail": f"On Thu, Dec 31, 2026 at 9:14\u202fAM <{BOT}> wrote:\n\n> Tea?\n>\n>> Older\n>\n",
    "gmail, wrapped": f"On Thu, Dec 31, 2026 at 9:14 AM The Team's Bot <\n{BOT}> wrote:\n\n> Tea?",
    "thunderbird": f"Am 31.12.26 um 09:14 schrieb {BOT}:\n> Tea?\n>> Older\n",
    "apple mail": f"> On 31 Dec 2026, at 09:14, {BOT} wrote:\n> \n> \ufeffTea?\n",
    "outlook": f"{'_' * 32}\nFrom: {BOT}\nSent: Thursday\nTo: Ana\nSubject: Plans\n\nTea?",
    "outlook, desktop": f"From: {BOT} <{BOT}>\nSent: Thursday\nTo: Ana\nSubject: Plans\n\nTea?",
    "outlook, french": f"-----Message d'origine-----\nDe : {BOT}\nEnvoyé : jeudi\n"
    "À : Ana\nObjet : a\n\nTea?",
}


@pytest.mark.parametrize("client", QUOTES)
def test_the_copy_of_our_mail_is_parted_from_the_reply(client):
    message = read(f"{REPLY}\nYes.\n\nAt four.\n\n{QUOTES[client]}")
    assert message.text == "Yes.\n\nAt four."
    assert "Tea?" in message.quote.text and "Older" not in message.quote.text
    assert "Tea?" in read(f"Subject: Fwd: Plans\n\nYes.\n\n{QUOTES[client]}").text


@pytest.mark.parametrize(
    "body",
    [
        f"On 31/12/2026, {BOT} wrote:\n> Tea?\nYes.\n> When?\nAt four.",
        f"On 31/12/2026, {BOT} wrote:\n> Tea?\nYes.\n> Bye",
        "Hello\n\nWhat does error 42 mean:\n> disk full",
        f"Hello\n\nRoom 12 is free.\nOn 31/12/2026, {BOT} wrote:\n> Tea?",
        "Hello\n\nFrom: the top, please\nTo: the end",
    ],
)
def test_a_writers_own_words_are_never_taken_for_a_quote(body):
    message = read(f"{REPLY}\n{body}")
    assert (message.text, message.quote) == (body, None)


def test_a_command_ends_before_its_signature_and_loses_nothing():
    message = read(f"{REPLY}\n!deny ab12 not now\n-- \nAna Lima\n\n{QUOTES['gmail']}")
    assert (message.text, message.quote.text) == ("!deny ab12 not now", "Ana Lima")
    assert read("Subject: Hi\n\n/status\n\nSent from my phone").text == "/status"
    message = read("Subject: Hi\n\n!approve ab12\nAna\nAlways here")
    assert (message.text, message.quote.text) == ("!approve ab12", "Subject: Hi\nAna\nAlways here")
    zone = "!timezone America/Argentina/Buenos_Aires"
    assert read(f"\n{zone}\nAna Lima").text == zone
    for wrapped in (
        f"!btw {'请把报告发给经理' * 4}\n不要发给客户",
        f"!btw see\nhttps://{'a' * 70}",
    ):
        assert read(f"\n{wrapped}\n\nAna").text == wrapped
    assert read("Subject: Hi\n\n/tmp is full\n\nWhy?").text == "Subject: Hi\n\n/tmp is full\n\nWhy?"


@pytest.mark.parametrize(
    ("label", "encoding", "text"),
    [
        ("; charset=iso-8859-1", "cp1252", "“café” for 5 €"),
        ("; charset=gb2312", "gbk", "朱镕基"),
        ("; charset=ks_c_5601-1987", "cp949", "안녕하세요"),
        ("; charset=ISO-2022-JP", "iso2022_jp", "こんにちは"),
        ("; charset=ISO-2022-JP", "iso2022_jp_ext", "会議ﾒﾓ"),
        ("; charset=euc-kr", "cp949", "똠방"),
        ("; charset=big5", "cp950", "價格 €"),
        ("; charset=windows-31j", "cp932", "会議①"),
        ("; charset=us-ascii", "utf-8", "café"),
        ("; charset=ANSI_X3.4-1968", "utf-8", "café"),
        ("; charset=iso-2022-jp", "utf-8", "会議"),
        ("; charset=utf-8", "cp1252", "Grüße"),
        ("", "cp1252", "Ich weiß… schöne Grüße"),
        ("", "utf-8", "Good 👍 \ufffd"),
        ("; charset=unknown-8bit", "utf-8", "café"),
        ("", "utf-8", "café"),
        ("", "cp1252", "café"),
    ],
)
def test_text_is_read_in_the_charset_that_it_is_really_in(label, encoding, text):
    assert read(f"Content-Type: text/plain{label}\n\n{text}", encoding).text == text


def test_one_stray_byte_spoils_only_itself():
    body = "Привет".encode().decode("latin-1") + "\xa0!"
    assert (
        read(f"Content-Type: text/plain; charset=utf-8\n\n{body}", "latin-1").text
        == "Привет\ufffd!"
    )


def test_a_reply_with_a_subject_of_its_own_keeps_it():
    message = read(f"{REPLY.replace('Re: Plans', 'Urgent: cancel it')}\nSee the subject.")
    assert message.text == "Subject: Urgent: cancel it\n\nSee the subject."


def test_html_keeps_what_is_before_a_quoted_page_and_drops_a_pasted_pictures_bytes():
    picture = f'<img alt="Receipt" src="data:image/png;base64,{"cG5n" * 1000}">'
    head = "<head><xml><o:PixelsPerInch>96</o:PixelsPerInch></xml></head>"
    page = f"<div>Cancel this {picture}</div><blockquote><html>{head}<body>Order 12</body></html>"
    text = read(f"Content-Type: text/html\n\n{page}</blockquote>").text
    assert text == "Cancel this ![Receipt](left out)\n\n> Order 12"
    text = read(
        "Content-Type: text/html\n\n<title>T</title>Is data:a/b;base64,cG\n 5n too small?"
    ).text
    assert text == "Is left out too small?"


def test_encoded_subjects_and_flowed_lines_are_put_together():
    message = read(
        "Subject: =?UTF-8?Q?Gr=C3=BC?=\n =?UTF-8?B?w59l?= aus Bonn\n"
        "Content-Type: text/plain; format=flowed\n\nOne \nlong \nline.\n From here\n-- \nAna"
    )
    assert message.text == "Subject: Grüße aus Bonn\n\nOne long line.\nFrom here\n--\nAna"


def test_html_alone_keeps_its_links_and_tables_and_is_parted_from_its_quote():
    page = (
        "<html><head><title>T</title><style>p {margin: 0}</style></head><body>"
        '<div>See <a href="https://example.org/a_b">max_size</a> &amp; this:</div>'
        "<table><tr><th>a</th><th>b</th></tr><tr><td>1</td><td>2</td></tr></table>"
        f'<div>On 31 Dec 2026, <a href="mailto:{BOT}">{BOT}</a> wrote:</div>'
        "<blockquote>Tea?</blockquote></body></html>"
    )
    message = read(REPLY + multipart("alternative", "\n ", f"Content-Type: text/html\n\n{page}"))
    assert message.text.startswith("See [max_size](https://example.org/a_b) & this:")
    assert message.text.endswith("| 1 | 2 |") and message.quote.text == "Tea?"


def test_every_text_and_file_is_found_wherever_a_client_puts_it():
    image = "Content-Type: image/png\nContent-Transfer-Encoding: base64\n\ncG5n"
    related = multipart("related", "Content-Type: text/html\n\n<p>Before</p>", image)
    mixed = multipart(
        "mixed",
        multipart("alternative", "\nBefore", related),
        "Content-Disposition: inline;\n filename*=utf-8''M%C3%A4rz.csv\n\n1",
        "\nAfter",
        'Content-Type: application/pdf; name="=?utf-8?B?w6QucGRm?="\n\n%PDF',
        'Content-Disposition: attachment; filename="=?gb2312?B?1uzpRi5wZGY=?="\n\n%PDF',
        "Content-Type: message/rfc822\n\nSubject: Inner\n\nWords",
        "\n" + "long\n" * 30_000,
    )
    message = read(multipart("signed", mixed, "Content-Type: application/pkcs7-signature\n\nx"))
    assert message.text == "Before\n\nAfter"
    names = [file.name for file in message.attachments]
    assert names == ["part.png", "März.csv", "ä.pdf", "朱镕.pdf", "part.eml", "part.txt"]
    assert message.attachments[0].size == 3 and message.attachments[4].size > 20
    assert json.loads(message.reply_handle) == ["", []]
    with pytest.raises(Refused, match="over 200 parts"):
        read(multipart("mixed", *[image] * 200))


def test_a_first_line_with_no_spaces_gives_a_subject():
    text = "今天的天气晴朗，" * 12
    mail = compose(Outgoing("k", Place("ana@example.org"), Chunk(text, text)), BOT)
    assert mail["Subject"] == text[:77] + "…"


def test_a_files_name_adds_no_header(tmp_path):
    (path := tmp_path / "a").write_text("a")
    place, name = Place("ana@example.org"), "=?utf-8?q?a=0D=0AX-Added:_y?=.txt"
    file = Upload(key="k", place=place, path=path, name=name, mime="text/plain")
    mail = compose(Outgoing("k", place, Chunk("a", "a"), files=(file,)), BOT)
    assert b"\nX-Added" not in mail.as_bytes()
