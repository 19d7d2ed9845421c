import re
from email.message import EmailMessage
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import pytest
from pypdf import PdfWriter
from pypdf.annotations import FreeText, Text
from pypdf.generic import DictionaryObject, NameObject, TextStringObject

from kt_engine.tools.documents.formats import parse
from kt_engine.tools.documents.query import run_query
from kt_engine.tools.documents.records import ReadOptions, UnreadableError
from kt_engine.tools.documents.tables import Spelling
from tests.documents import OFFICE, edited, pages, word_with, workbook, zipped

PROSE = "".join(
    f"<p>Otter {n} holds hands while it sleeps, so as not to drift.</p>" for n in range(15)
)
FACT = "<h2>Part</h2><p>Sale items cannot be returned.</p>"


def page(body):
    html = f"<html><body>{body}</body></html>"
    return parse(html.encode(), "a.html", ReadOptions(anchors=True)).text


@pytest.mark.parametrize("main", ["main", "article", "div role='main'"])
@pytest.mark.parametrize(
    "part, kept",
    [
        ("<p>Open from <time>9:00</time> to <time>17:00</time>.</p>", "from 9:00 to 17:00"),
        ("<h2><button>How long?</button></h2><p>Three days.</p>", "## How long?"),
        ("<dl><dt><button>How long?</button></dt><dd>Three days.</dd></dl>", "How long?"),
        (f"<aside class='sidebar-note'>{FACT}</aside>", "Sale items"),
        (f"<aside class='banner warning'>{FACT}</aside>", "Sale items"),
        (
            "<figure class='has-toolbar' id='share'><pre>pip install otter</pre></figure>",
            "pip install",
        ),
        ("<ul><li><a href='https://a.test/w'>W-4</a></li></ul>", "- W-4 (`https://a.test/w`)"),
        ("<p><a href='mailto:hr@a.test'>hr@a.test</a></p>", "hr@a.test (`mailto:hr@a.test`)"),
        (f"<div role='tabpanel' aria-hidden='true'>{FACT}</div>", "Sale items"),
        ("<figure><pre>pip install otter</pre></figure>", "pip install otter"),
        (f"<section id='authorization'>{FACT}</section>", "{#authorization}\n\nSale items"),
        (f"<div id='cookies' class='section'>{FACT}</div>", "Sale items"),
        ("<dl><dt id='otter.tags'>otter.tags()</dt><dd>Lists them.</dd></dl>", "otter.tags()"),
    ],
)
def test_a_page_keeps_all_of_its_main_text(main, part, kept):
    assert kept in page(
        f"<{main}><h1>Help</h1>{PROSE}{part}<p>That is all.</p></{main.split()[0]}>"
    )


@pytest.mark.parametrize("mark", ["hidden", "style='display:none'", "class='related'"])
def test_a_box_that_is_hidden_or_no_part_of_the_text_is_left_out(mark):
    box = f"<aside {mark}>{FACT}</aside>"
    assert "Sale" not in page(f"<article><h1>Help</h1>{PROSE}{box}<p>That is all.</p></article>")


def test_a_plain_page_keeps_its_headings_and_lists_but_not_its_menus():
    menu = "<h2>Sale</h2><ul><li><a href='/sale'>Sale</a></li></ul>"
    rules = "<h2>Rules</h2><ul><li>No dogs</li></ul>"
    text = page(f"<nav>{menu}</nav><h1>Office</h1>{PROSE}{rules}<footer>{menu}</footer>")
    assert text.startswith("# Office") and text.endswith("## Rules\n\n- No dogs")


def test_a_page_loses_what_surrounds_its_main_text():
    main = f"<main><div>{PROSE}<button>Sale</button></div><aside>{FACT}</aside></main>"
    assert "Sale" not in page(f"{main}<section id='cookies'>{FACT}</section>")


@pytest.mark.parametrize("subtype", ["plain", "html"])
def test_an_email_keeps_the_text_after_a_picture_and_one_of_its_alternatives(subtype):
    mail = EmailMessage()
    mail.set_content("Before")
    mail.add_alternative("<p>The same</p>", "html")
    mail.add_attachment(b"x", "image", "png", filename="a.png", disposition="inline")
    mail.add_attachment("After", subtype, disposition="inline")
    mail.add_attachment("Attached", filename="a.txt")
    document = parse(bytes(mail), "a.eml", ReadOptions())
    assert document.text.split() == ["Before", "After"]
    assert document.members == ("a.png", "a.txt")


def test_a_pdf_gives_a_radio_groups_answer_once_and_what_was_typed_on_it():
    writer = PdfWriter(clone_from=BytesIO(pages("Form")))
    group = {NameObject("/T"): TextStringObject("smoker"), NameObject("/V"): NameObject("/Yes")}
    button = {
        NameObject("/Subtype"): NameObject("/Widget"),
        NameObject("/Parent"): DictionaryObject(group),
    }
    for annotation in (button, button, FreeText(text="Ann", rect=(0, 0, 9, 9))):
        writer.add_annotation(0, DictionaryObject(annotation))
    writer.write(data := BytesIO())
    assert parse(data.getvalue(), "a.pdf", ReadOptions()).text.endswith("Form\nsmoker: /Yes\nAnn")


def test_a_pdf_gives_its_sticky_notes_unless_hidden_text_is_unwanted():
    writer = PdfWriter(clone_from=BytesIO(pages("Pay in 30 days")))
    writer.add_annotation(0, Text(text="Make it 60", rect=(0, 0, 9, 9), title_bar="Ana"))
    writer.write(data := BytesIO())
    sent, indexed = (parse(data.getvalue(), "a.pdf", ReadOptions(hidden=h)) for h in (True, False))
    assert sent.text == f"{indexed.text}\n[Comment by Ana: Make it 60]"


def timesheet(*hours, clock_below=0):
    """A column in the format [h]:mm:ss. Hours under `clock_below` are in the format h:mm."""
    archive = ZipFile(BytesIO(workbook(A=[["Hours"], *([n / 24] for n in hours)])))
    files = {name: archive.read(name).decode() for name in archive.namelist()}
    sheet = "xl/worksheets/sheet0.xml"
    for n in hours:
        files[sheet] = files[sheet].replace("<c>", f'<c s="{int(0 < n < clock_below)}">', 1)
    files["xl/styles.xml"] = (
        f'<styleSheet xmlns="{OFFICE}/spreadsheetml/2006/main">'
        '<cellXfs><xf numFmtId="46"/><xf numFmtId="20"/></cellXfs></styleSheet>'
    )
    return zipped(files)


def test_a_duration_is_shown_as_excel_shows_it():
    text = parse(timesheet(7.5, 37.5, -0.25), "a.xlsx", ReadOptions()).text
    assert text.endswith("| 7:30:00 |\n| 37:30:00 |\n| -0:15:00 |")


@pytest.mark.parametrize("clock_below", [0, 24])
def test_durations_are_summed_as_hours(clock_below):
    book = timesheet(7.5, 8.75, 37.5, clock_below=clock_below)
    output = run_query(book, "a.xlsx", "SELECT sum(Hours) FROM data", Spelling(), 5).output
    assert "| 53.75 |" in output and "durations are hours" in output


RAISED = '<w:rPr><w:vertAlign w:val="superscript"/></w:rPr>'
CHECKBOX = (
    '<w:fldChar w:fldCharType="begin"><w:ffData><w:checkBox>{}</w:checkBox></w:ffData></w:fldChar>'
    '</w:r><w:r><w:instrText>FORMCHECKBOX</w:instrText></w:r><w:r><w:fldChar w:fldCharType="end"/>'
)


@pytest.mark.parametrize(
    "run, text",
    [
        ("<w:noBreakHyphen/>", "-"),
        (f"{RAISED}<w:t>-6</w:t>", "⁻⁶"),
        (f"{RAISED}<w:t>th</w:t>", "th"),
        ('<w:sym w:font="Symbol" w:char="F06D"/>', "μ"),
        ('<w:sym w:char="F0FC" w:font="Wingdings"/>', "✓"),
        (CHECKBOX.format('<w:default w:val="0"/><w:checked/>'), "☒"),
        (CHECKBOX.format('<w:default w:val="1"/>'), "☒"),
        (CHECKBOX.format('<w:default w:val="1"/><w:checked w:val="0"/>'), "☐"),
        ('<w:rPr><w:vanish w:val="0"/></w:rPr><w:t>a</w:t>', "a"),
        ("<w:rPr><w:rPrChange><w:rPr><w:vanish/></w:rPr></w:rPrChange></w:rPr><w:t>a</w:t>", "a"),
    ],
)
def test_a_word_file_keeps_the_characters_that_word_shows(run, text):
    assert parse(word_with(run), "a.docx", ReadOptions(hidden=False)).text == f"10{text}12"


def with_parts(data, parts):
    archive = ZipFile(BytesIO(data))
    return zipped({name: archive.read(name) for name in archive.namelist()} | parts)


STYLES = f"""<w:styles xmlns:w="{OFFICE}/wordprocessingml/2006/main">
<w:style w:styleId="Derived"><w:basedOn w:val="Hint"/></w:style>
<w:style w:styleId="Empty"/>
<w:style w:styleId="Hint"><w:rPr><w:vanish/></w:rPr></w:style>
<w:style w:styleId="Shown"><w:basedOn w:val="Hint"/><w:rPr><w:vanish w:val="0"/></w:rPr></w:style>
</w:styles>"""


@pytest.mark.parametrize(
    "paragraph, run, text",
    [
        ("Empty", '<w:rStyle w:val="Hint"/>', "1012"),
        ("Empty", '<w:rStyle w:val="Derived"/>', "1012"),
        ("Empty", '<w:rStyle w:val="Shown"/>', "10a12"),
        ("Empty", '<w:rPrChange><w:rPr><w:rStyle w:val="Hint"/></w:rPr></w:rPrChange>', "10a12"),
        ("Derived", "", ""),
        ("Hint", '<w:vanish w:val="0"/>', "a"),
    ],
)
def test_a_word_style_hides_its_text(paragraph, run, text):
    data = word_with(f"<w:rPr>{run}</w:rPr><w:t>a</w:t>")
    style = f'<w:pPr><w:pStyle w:val="{paragraph}"/></w:pPr><w:r>'
    data = with_parts(
        edited(data, "word/document.xml", "<w:r>", style), {"word/styles.xml": STYLES}
    )
    assert parse(data, "a.docx", ReadOptions(hidden=False)).text == text


TABLE = {
    "xl/worksheets/_rels/sheet0.xml.rels": '<a><b Id="t" Target="../tables/table1.xml"/></a>',
    "xl/tables/table1.xml": '<table><autoFilter ref="A1:A2"><filterColumn/></autoFilter></table>',
}


@pytest.mark.parametrize(
    "row, after, is_kept",
    [
        ("", '<autoFilter ref="A1:A2"/>', False),
        ("", '<autoFilter ref="A1:A2"><filterColumn colId="0"/></autoFilter>', True),
        ("", '<autoFilter ref="A2:A9"><filterColumn colId="0"/></autoFilter>', False),
        ("", '<tableParts><tablePart r:id="t"/></tableParts>', True),
        ("", '<tableParts count="0"/>', False),
        ('outlineLevel="1"', "", True),
    ],
)
def test_rows_that_are_only_filtered_or_folded_do_not_count_as_hidden(row, after, is_kept):
    sheet = "xl/worksheets/sheet0.xml"
    data = edited(workbook(A=[["zebra"], ["yak"]]), sheet, "<row>", f'<row hidden="1" {row}>')
    data = edited(data, sheet, "</sheetData>", f"</sheetData>{after}")
    data = with_parts(data, TABLE if "r:id" in after else {})
    text = parse(data, "a.xlsx", ReadOptions(hidden=False)).text
    assert "yak" in text and ("zebra" in text) == is_kept


def test_an_ods_file_loses_only_the_cells_that_were_hidden_by_hand():
    def row(words, attributes=""):
        cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        cells = "".join(map(cell.format, words.split()))
        return f"<table:table-row {attributes}>{cells}</table:table-row>"

    collapse = 'table:visibility="collapse"'
    sheet = [
        f'<table:table-column table:number-columns-repeated="2"/><table:table-column {collapse}/>',
        row("", 'table:number-rows-repeated="2"'),
        row("a b zebra"),
        row("zebra", f'{collapse} table:number-rows-repeated="2"'),
        row("filtered", 'table:visibility="filter"'),
        f"<table:table-row-group>{row('folded', collapse)}</table:table-row-group>",
    ]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    content = (
        f"<office:document-content {spaces}><office:body><office:spreadsheet>"
        f'<table:table table:name="A">{"".join(sheet)}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    data = zipped({"mimetype": kind, "META-INF/manifest.xml": "<a/>", "content.xml": content})
    assert parse(data, "a.ods", ReadOptions()).text.count("zebra") == 3
    text = parse(data, "a.ods", ReadOptions(hidden=False)).text
    assert text.endswith("| a | b |\n|---|---|\n| filtered |  |\n| folded |  |")


def saved(name):
    """In these files each "zebra" is hidden, and "yak" is a comment."""
    with ZipFile(Path(__file__).with_name("saved_by_libreoffice.zip")) as archive:
        return archive.read(name)


LINES = " ".join(f"Текст{number} ends" for number in range(40))


@pytest.mark.parametrize(
    "name, shown",
    [
        ("text.odt", f"{LINES} c0 c1 c3"),
        ("text.doc", f"{LINES} c0 c1 c3"),
        ("text.rtf", f"{LINES} c0 c1 c3"),
        ("slides.odp", "first last"),
        (
            "sheets.xls",
            "sheet Plain a 1 folded 3 sheet Filter on b c filtered sheet Filter off b c",
        ),
    ],
)
def test_other_formats_lose_what_is_hidden_and_nothing_else(name, shown):
    assert "zebra" in parse(saved(name), name, ReadOptions()).text
    text = parse(saved(name), name, ReadOptions(hidden=False)).text
    assert re.findall(r"\w+", text) == shown.split()
    assert ("| c0 | c1 |\n" in text) == name.startswith("text")


def test_an_old_deck_is_refused_only_if_it_would_give_a_hidden_slide():
    assert "last" in parse(saved("shown.ppt"), "a.ppt", ReadOptions(hidden=False)).text
    assert "zebra" in parse(saved("slides.ppt"), "a.ppt", ReadOptions()).text
    with pytest.raises(UnreadableError, match=r"saved as \.pptx"):
        parse(saved("slides.ppt"), "a.ppt", ReadOptions(hidden=False))


def test_an_odt_file_that_is_encrypted_as_a_whole_is_named_as_such():
    manifest = (
        '<manifest xmlns="urn:oasis:names:tc:opendocument:xmlns:manifest:1.0">'
        "<file-entry><encryption-data/></file-entry></manifest>"
    )
    kind = "application/vnd.oasis.opendocument.text"
    data = zipped({"mimetype": kind, "encrypted-package": "", "META-INF/manifest.xml": manifest})
    with pytest.raises(UnreadableError, match="encrypted"):
        parse(data, "a.odt", ReadOptions())


def test_a_comment_in_an_odt_file_stands_apart_from_its_sentence():
    assert r" \[Comment by Ana: yak] " in parse(saved("text.odt"), "a.odt", ReadOptions()).text


@pytest.mark.parametrize(
    "part, is_kept",
    [
        ('<text:section text:display="none"><text:p>otter</text:p></text:section>', False),
        ("<text:tracked-changes><text:p>otter</text:p></text:tracked-changes>", False),
        ('<text:p text:style-name="Derived">otter</text:p>', False),
        ('<text:p text:style-name="Shown">otter</text:p>', True),
    ],
)
def test_an_odt_file_also_hides_text_by_section_deletion_and_inherited_style(part, is_kept):
    def style(name, parent, display=""):
        settings = f'<style:text-properties text:display="{display}"/>' if display else ""
        names = f'style:name="{name}" style:parent-style-name="{parent}"'
        return f'<style:style style:family="paragraph" {names}>{settings}</style:style>'

    styles = style("Hint", "", "none") + style("Derived", "Hint") + style("Shown", "Hint", "true")
    data = edited(saved("text.odt"), "styles.xml", "</office:styles>", f"{styles}</office:styles>")
    data = edited(data, "content.xml", "</office:text>", f"{part}</office:text>")
    assert ("otter" in parse(data, "a.odt", ReadOptions(hidden=False)).text) == is_kept


@pytest.mark.parametrize("end", [r"\v0 ", r"\plain "])
def test_hidden_text_in_rtf_can_end_within_its_group(end):
    data = rf"{{\rtf1\ansi a\v z\'e9{{\i z}}\u1043?{end}b}}".encode()
    assert parse(data, "a.rtf", ReadOptions(hidden=False)).text == "ab"


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.md", "```html\n<!-- a -->\n```\n"),
        ("a.md", "- ~~~\n  <!-- a -->\n  ~~~\n"),
        ("a.md", "Open with `<!--` and close with ``-->``."),
        ("a.md", "An open <!-- is text."),
        ("a.rst", "Write::\n\n    <!-- a -->"),
    ],
)
def test_what_only_looks_like_a_markdown_comment_stays(name, text):
    assert parse(text.encode(), name, ReadOptions(hidden=False)).text == text


def test_an_open_comment_in_a_sentence_does_not_end_with_a_later_one():
    text = "Start with <!-- here.\n\n## Prices\n\nTen"
    assert parse(f"{text}<!-- a -->".encode(), "a.md", ReadOptions(hidden=False)).text == text
