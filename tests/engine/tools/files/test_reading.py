import re
from pathlib import Path

import pytest
from PIL import Image

from kt_engine.tools.files import lines, reading
from kt_engine.tools.tool import ToolError
from tests.samples import pdf


async def test_a_range_of_lines_says_how_to_go_on(call, workspace):
    (workspace / "a").write_bytes(b"one\r\n\r\nthree\r\nfour")
    assert await call("read", path="a", offset=2, limit=2) == (
        "2\t\n3\tthree\n[There is more. Go on with offset=4.]"
    )
    assert await call("read", path="a", offset=4, limit=1) == "4\tfour"
    with pytest.raises(ToolError, match="last line is 4"):
        await call("read", path="a", offset=5)


@pytest.mark.slow
async def test_following_the_notes_gives_all_of_a_long_file(call, workspace):
    content = [f"line {n}" for n in range(9000)] + ["é0123456" * 140_000, "", "end"]
    (workspace / "a").write_text("\n".join(content), encoding="utf-8")
    seen, position = {}, {}
    while True:
        output = await call("read", path="a", **position)
        for number, text in re.findall(r"(?m)^(\d+)\t(.*)$", output):
            seen[number] = seen.get(number, "") + text
        if not (position := dict(re.findall(r"(offset|column)=(\d+)", output))):
            break
    assert list(seen.values()) == content


async def test_a_huge_file_is_read_only_as_far_as_needed(call, workspace, monkeypatch):
    with (workspace / "a").open("wb") as file:
        file.write(b"line\n" * 20_000)
        file.truncate(2**37)
    assert "1\tline" in await call("read", path="a")
    with pytest.raises(ToolError, match="too large"):
        await call("edit", path="a", old="line", new="x")
    monkeypatch.setattr(lines, "SECONDS", 0.05)
    assert "Time ran out" in await call("read", path="a", offset=30_000)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
async def test_text_is_read_in_its_own_encoding(call, workspace, encoding):
    (workspace / "a").write_text("café €\nBM", encoding=encoding)
    assert await call("read", path="a") == "1\tcafé €\n2\tBM"


async def test_a_pdf_is_read_as_text(call, workspace):
    (workspace / "a").write_bytes(pdf("Profit doubled"))
    assert await call("read", path="a") == "1\t--- page 1 ---\n2\tProfit doubled"


@pytest.mark.parametrize(
    "data, reason", [(b"%PDF-1.4 torn", "damaged"), (b"\x89PNG\0", "damaged"), (b"\0\1", "binary")]
)
async def test_what_cannot_be_read_says_why_and_leaves_no_copy(call, workspace, data, reason):
    (workspace / "a").write_bytes(data)
    with pytest.raises(ToolError, match=reason):
        await call("read", path="a")
    assert not list(call.context.media_dir.glob("*"))


@pytest.mark.parametrize("width, shown, mime", [(40, 40, "image/png"), (4000, 2000, "image/jpeg")])
async def test_an_image_is_copied_and_fits_every_provider(call, workspace, width, shown, mime):
    Image.new("RGB", (width, 20)).save(workspace / "a", "PNG")
    (image,) = (await call.result("read", path="a")).images
    assert list(call.context.media_dir.iterdir()) == [Path(image.path)]
    with Image.open(image.path) as copy:
        assert (copy.width, image.mime) == (shown, mime)


async def test_a_file_is_sent_as_it_was_at_the_call(call, workspace):
    await call("write", path="out/report.csv", content="a,b")
    (file,) = (await call.result("send_file", path="out/report.csv")).files
    (workspace / "out/report.csv").write_text("swapped")
    assert (file.name, file.mime, Path(file.path).read_text()) == ("report.csv", "text/csv", "a,b")


@pytest.mark.parametrize("size, reason", [(0, "empty"), (11, "smaller")])
async def test_an_unsendable_file_is_refused(call, workspace, monkeypatch, size, reason):
    monkeypatch.setattr(reading, "_LARGEST_COPY", 10)
    (workspace / "a").write_bytes(bytes(size))
    with pytest.raises(ToolError, match=reason):
        await call("send_file", path="a")
    assert not list(call.context.media_dir.glob("*"))
