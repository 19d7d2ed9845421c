"""Small documents, made from scratch."""

from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

from PIL import Image
from pypdf import PdfWriter

from tests.samples import pdf

OFFICE = "http://schemas.openxmlformats.org"
RELATIONS = f"{OFFICE}/officeDocument/2006/relationships"
SCAN = None


def zipped(files):
    with ZipFile(data := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def pages(*texts, password=None):
    """A PDF with a page for each text, or a scanned one for `SCAN`."""
    writer = PdfWriter()
    Image.new("RGB", (60, 80), "red").save(scan := BytesIO(), "PDF")
    for text in texts:
        writer.append(scan if text is SCAN else BytesIO(pdf(text)))
    if password:
        writer.encrypt(password)
    writer.write(data := BytesIO())
    return data.getvalue()


def _relations(kind, *targets):
    items = "".join(
        f'<Relationship Id="r{n}" Type="{RELATIONS}/{kind}" Target="{target}"/>'
        for n, target in enumerate(targets)
    )
    return f'<Relationships xmlns="{OFFICE}/package/2006/relationships">{items}</Relationships>'


def _package(main, files):
    types = f'<Types xmlns="{OFFICE}/package/2006/content-types"/>'
    root = {"[Content_Types].xml": types, "_rels/.rels": _relations("officeDocument", main)}
    return zipped(root | files)


def word(text, comment=None):
    space = f'xmlns:w="{OFFICE}/wordprocessingml/2006/main"'
    run = f'<w:r><w:t>{text}</w:t></w:r><w:r><w:commentReference w:id="0"/></w:r>'
    files = {
        "word/document.xml": f"<w:document {space}><w:body><w:p>{run}</w:p></w:body></w:document>"
    }
    if comment:
        files["word/comments.xml"] = (
            f'<w:comments {space}><w:comment w:id="0" w:author="Ana">'
            f"<w:p><w:r><w:t>{comment}</w:t></w:r></w:p></w:comment></w:comments>"
        )
    return _package("word/document.xml", files)


def slides(*texts):
    spaces = (
        f'xmlns:p="{OFFICE}/presentationml/2006/main" xmlns:a="{OFFICE}/drawingml/2006/main"'
        f' xmlns:r="{RELATIONS}"'
    )
    files = {
        f"ppt/slides/slide{n}.xml": f"<p:sld {spaces}><p:cSld><p:spTree><p:sp><p:txBody><a:p><a:r>"
        f"<a:t>{text}</a:t></a:r></a:p></p:txBody></p:sp></p:spTree></p:cSld></p:sld>"
        for n, text in enumerate(texts)
    }
    ids = "".join(f'<p:sldId id="{256 + n}" r:id="r{n}"/>' for n in range(len(texts)))
    files["ppt/_rels/presentation.xml.rels"] = _relations("slide", *(name[4:] for name in files))
    files["ppt/presentation.xml"] = (
        f"<p:presentation {spaces}><p:sldIdLst>{ids}</p:sldIdLst></p:presentation>"
    )
    return _package("ppt/presentation.xml", files)


def workbook(**sheets):
    """A text that starts with `=` is a formula with no stored result."""

    def cell(value):
        if not isinstance(value, str):
            return f"<c><v>{value}</v></c>"
        if value.startswith("="):
            return f"<c><f>{value[1:]}</f><v/></c>"
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>'

    spaces = f'xmlns="{OFFICE}/spreadsheetml/2006/main" xmlns:r="{RELATIONS}"'
    files = {}
    for n, rows in enumerate(sheets.values()):
        data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        files[f"xl/worksheets/sheet{n}.xml"] = (
            f"<worksheet {spaces}><sheetData>{data}</sheetData></worksheet>"
        )
    names = "".join(
        f'<sheet name="{s}" sheetId="{n + 1}" r:id="r{n}"/>' for n, s in enumerate(sheets)
    )
    files["xl/_rels/workbook.xml.rels"] = _relations("worksheet", *(name[3:] for name in files))
    files["xl/workbook.xml"] = f"<workbook {spaces}><sheets>{names}</sheets></workbook>"
    return _package("xl/workbook.xml", files)


def edited(data, name, old, new):
    """An Office file with one replacement in one of its parts."""
    archive = ZipFile(BytesIO(data))
    part = archive.read(name).decode()
    assert old in part
    files = {each: archive.read(each) for each in archive.namelist()}
    return zipped(files | {name: part.replace(old, new, 1)})


def word_with(run, comment=None):
    """A paragraph that has a run between the texts 10 and 12."""
    runs = f"</w:r><w:r>{run}</w:r><w:r><w:t>12</w:t></w:r>"
    return edited(word("10", comment), "word/document.xml", "</w:r>", runs)
