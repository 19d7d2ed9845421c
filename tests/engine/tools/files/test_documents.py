"""`read` and `grep` on documents."""

import re
from pathlib import Path

from tests.documents import SCAN, pages, word, workbook, zipped


async def test_following_the_notes_gives_every_page(call, workspace):
    (workspace / "a.pdf").write_bytes(pages(*(f"Invoice {n} {'x' * 300}" for n in range(150))))
    seen, position = [], ["1"]
    while position:
        output = await call("read", path="a.pdf", page=position[0])
        seen.append(re.findall(r"Invoice (\d+)", output))
        position = re.findall(r"Go on with page=(\d+)", output)
    assert len(seen) > 1
    assert [int(n) for part in seen for n in part] == list(range(150))


async def test_a_scanned_page_is_an_image_where_no_tool_can_change_it(call, workspace):
    (workspace / "a.pdf").write_bytes(pages("Typed", SCAN))
    (image,) = (await call.result("read", path="a.pdf")).images
    assert list(call.context.media_dir.iterdir()) == [Path(image.path)]
    assert Path(image.path).read_bytes().startswith(b"\xff\xd8")


async def test_a_zip_is_listed_and_its_members_are_read(call, workspace):
    (workspace / "a.zip").write_bytes(zipped({"in/terms.docx": word("Pay by May")}))
    listing = await call("read", path="a.zip")
    assert "in/terms.docx" in listing and "`member`" in listing
    assert await call("read", path="a.zip", member="in/terms.docx") == "1\tPay by May"


async def test_html_is_its_main_text_or_its_source(call, workspace):
    (workspace / "a.html").write_text("<p>Hello</p>")
    assert re.fullmatch(r"1\tHello\n\[.*raw=true\.\]", await call("read", path="a.html"))
    assert await call("read", path="a.html", raw=True) == "1\t<p>Hello</p>"


async def test_grep_searches_documents_and_names_what_it_could_not(call, workspace):
    files = {
        "a.docx": word("A needle"),
        "b.pdf": pages("Hay", "The needle", SCAN),
        "c.xlsx": workbook(Hay=[["hay"]], Costs=[["needle"]]),
        "d.pdf": pages("needle", password="x"),
        "e.zip": zipped({"a.txt": "needle"}),
        "f.docx": bytes(9),
    }
    for name, data in files.items():
        (workspace / name).write_bytes(data)
    found, *notes = (await call("grep", pattern="needle")).split("\n[Not searched in full: ")
    assert found.splitlines() == [
        "a.docx:1:A needle",
        "b.pdf (page 2):2:The needle",
        "c.xlsx (sheet Costs, page=2):2:| needle |",
    ]
    causes = ["b.pdf.*scans", "d.pdf.*encrypted", "e.zip.*in the zip", "f.docx.*damaged"]
    assert all(re.match(*pair) for pair in zip(causes, sorted(notes), strict=True))
    assert "2\t| needle |" in await call("read", path="c.xlsx", page=2)
