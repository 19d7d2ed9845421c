"""Sample inputs: small files, hostile markup, and an MCP server."""

import io
from pathlib import Path

from PIL import Image

from tests.emulators.platform import File

VOICE = File("voice.ogg", "audio/ogg", b"OggS some sound")


def pdf(text):
    stream = f"BT /F1 12 Tf 10 10 Td ({text}) Tj ET"
    font = "<< /Font << /F1 << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 99 99] /Contents 4 0 R /Resources {font} >>",
        f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
    ]
    body, table = "%PDF-1.4\n", "xref\n0 5\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    end = f"trailer\n<< /Size 5 /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF"
    return (body + table + end).encode()


def picture(size=(8, 8), name="photo.png"):
    Image.new("RGB", size, "red").save(data := io.BytesIO(), "PNG")
    return File(name, "image/png", data.getvalue())


TOY = str(Path(__file__).parent / "emulators" / "mcp_server.py")


MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script><b>bold</b>'
