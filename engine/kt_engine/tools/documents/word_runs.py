"""Rewrites the runs of text in a Word file that the converter would get wrong."""

import re
from functools import partial
from io import BytesIO
from string import ascii_letters
from zipfile import ZipFile

from kt_engine.tools.documents.archives import with_members
from kt_engine.tools.documents.styles import with_descendants

_PART = re.compile(r"word/(document|footnotes|endnotes|comments|header|footer)\d*\.xml")
# A run that holds a text box does not match, but the runs within the box do.
_RUN = re.compile(r"<w:r[\s>](?:[^<]++|<(?!/?w:r[\s>]))*+</w:r>")
_PARAGRAPH = re.compile(r"<w:p[\s>](?:[^<]++|<(?!/?w:p[\s>]))*+</w:p>")
_STYLE = re.compile(r'(?s)<w:style\s[^>]*w:styleId="([^"]*)"[^>]*(?<!/)>(.*?)</w:style>')
_TEXT = re.compile(r"(<w:t(?:\s[^>]*)?>)([^<]*)(?=</w:t>)")
_SYMBOL = re.compile(r'<w:sym(?=[^>]* w:font="([^"]*)")[^>]* w:char="[Ff0]0([\dA-Fa-f]{2})"[^>]*/>')
_CHECKBOX = re.compile(r"(?s)<w:fldChar\s.*?<w:checkBox>(.*?)</w:checkBox>")
_GREEK = "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ"
_FONTS = {
    "Symbol": dict(zip(ascii_letters + "-£³±°´¹»®", _GREEK + "−≤≥±°×≠≈→", strict=True)),
    "Wingdings": dict(zip("üûþýxo¨", "✓✗☑☒☒☐☐", strict=True)),
}
_RAISED = str.maketrans("0123456789+-−–", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻")


def spelled_out(data: bytes, *, hidden: bool) -> bytes:
    """The file with its symbols as text, and with its hidden text only if that is asked for."""
    archive = ZipFile(BytesIO(data))
    hidden_styles = _hidden_styles(archive)
    parts = {}
    for name in filter(_PART.fullmatch, archive.namelist()):
        xml = archive.read(name).decode(errors="surrogateescape")
        xml = _RUN.sub(lambda run: _rewritten(run[0]), xml)
        if not hidden:
            xml = _without_hidden_text(xml, hidden_styles)
        parts[name] = xml.encode(errors="surrogateescape")
    return with_members(archive, parts)


def _rewritten(run: str) -> str:
    run = re.sub(r"<w:noBreakHyphen\s*/>", "<w:t>-</w:t>", run)
    run = _SYMBOL.sub(_symbol, run)
    run = _CHECKBOX.sub(_checkbox, run)
    return _TEXT.sub(_raised, run) if 'w:val="superscript"' in _formatting(run) else run


def _hidden_styles(archive: ZipFile) -> set[str]:
    """The ids of the styles that hide their text, or are based on one that does."""
    if "word/styles.xml" not in archive.namelist():
        return set()
    styles = dict(_STYLE.findall(archive.read("word/styles.xml").decode(errors="replace")))
    hidden = {id for id, xml in styles.items() if _is_on("vanish", xml)}
    bases = {id: _value_of("basedOn", xml) for id, xml in styles.items() if "<w:vanish" not in xml}
    return with_descendants(hidden, bases)


def _without_hidden_text(xml: str, hidden_styles: set[str]) -> str:
    """A run's own `vanish` setting overrules its style and that of its paragraph."""

    def run(found: re.Match[str], in_hidden_paragraph: bool = False) -> str:
        formatting = _formatting(found[0])
        if "<w:vanish" in formatting:
            is_hidden = _is_on("vanish", formatting)
        else:
            is_hidden = in_hidden_paragraph or _value_of("rStyle", formatting) in hidden_styles
        return _TEXT.sub(r"\1", found[0]) if is_hidden else found[0]

    def paragraph(found: re.Match[str]) -> str:
        if _value_of("pStyle", _formatting(found[0])) not in hidden_styles:
            return found[0]
        return _RUN.sub(partial(run, in_hidden_paragraph=True), found[0])

    return _RUN.sub(run, _PARAGRAPH.sub(paragraph, xml))


def _formatting(xml: str) -> str:
    """Stops at a tracked change, which holds the formatting that was replaced."""
    return re.split("<w:[pr]PrChange", xml, maxsplit=1)[0]


def _symbol(found: re.Match[str]) -> str:
    character = _FONTS.get(found[1], {}).get(chr(int(found[2], 16)))
    return f"<w:t>{character}</w:t>" if character else found[0]


def _checkbox(found: re.Match[str]) -> str:
    is_checked = _is_on("checked" if "<w:checked" in found[1] else "default", found[1])
    return f"<w:t>{'☒' if is_checked else '☐'}</w:t>{found[0]}"


def _raised(found: re.Match[str]) -> str:
    """Only a number is raised, since 1st reads well as it is."""
    is_number = re.fullmatch(r"[-+−–\d ]+", found[2])
    return found[1] + found[2].translate(_RAISED) if is_number else found[0]


def _value_of(setting: str, xml: str) -> str | None:
    found = re.search(rf'<w:{setting} w:val="([^"]*)"', xml)
    return found[1] if found else None


def _is_on(setting: str, xml: str) -> bool:
    return bool(re.search(rf'<w:{setting}( w:val="(1|true|on)")?\s*/?>', xml))
