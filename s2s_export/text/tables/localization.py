"""The records of translators' files: TMX, XLIFF and gettext's PO. An unfinished translation is empty."""

from collections.abc import Iterator
from io import BufferedIOBase
from typing import TYPE_CHECKING

from s2s_export.errors import InputError, needs_extra
from s2s_export.text.languages import language_code
from s2s_export.text.tables.columns import Columns
from s2s_export.text.tables.records import Record, record_pairs

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_MARKUP_CODES = ("bpt", "ept", "it", "ph", "ut")  # these hold the original document's markup, not its text
_UNTRANSLATED = ("new", "needs-translation")


def tmx_pairs(stream: BufferedIOBase, name: str, columns: Columns | None) -> list[tuple[str, str]]:
    """Its columns are its languages, that of the header's `srclang` first."""
    source_language, units = "", []
    for tag, element in _elements(stream, name, "tmx"):
        if tag == "header":
            source_language = element.get("srclang", "")
        elif tag == "tu":
            variants = element.iterfind("{*}tuv")
            units.append(
                {(it.get(_LANGUAGE) or it.get("lang", "")): _text(it.find("{*}seg")) for it in variants}
            )
            element.clear()
    # en-US and en-GB are one column, unless a unit has both.
    by_region = any(len(set(map(language_code, unit))) < len(unit) for unit in units)

    def column(tag: str) -> str:
        return (tag if by_region else language_code(tag) or tag).casefold()

    found = dict.fromkeys(column(tag) for unit in units for tag in unit)
    blank = dict.fromkeys(sorted(found, key=lambda it: it != column(source_language)), "")
    records = (Record(name, blank | {column(tag): text for tag, text in unit.items()}) for unit in units)
    return record_pairs(records, columns and (column(columns[0]), column(columns[1])), ordered=True)


def xliff_records(stream: BufferedIOBase, name: str) -> Iterator[Record]:
    """XLIFF 1 has a trans-unit for each pair, and XLIFF 2 a segment."""
    directions = set()
    for tag, element in _elements(stream, name, "xliff"):
        if tag in ("trans-unit", "segment"):
            source, target = element.find("{*}source"), element.find("{*}target")
            unfinished = (
                target is None or target.get("state") in _UNTRANSLATED or element.get("translate") == "no"
            )
            yield Record(name, {"source": _text(source), "target": "" if unfinished else _text(target)})
            element.clear()
        elif tag == "file" and element.get("target-language"):
            directions.add(
                tuple(language_code(element.get(f"{it}-language", "")) for it in ("source", "target"))
            )
    if len(directions) > 1:
        raise InputError(f"{name} holds {len(directions)} pairs of languages: save the one to read by itself")


def po_records(text: str, name: str) -> Iterator[Record]:
    with needs_extra("tables"):
        import polib
    try:
        entries = polib.pofile(text + "\n")  # with a line end it is never taken for a path
    except OSError as error:
        raise InputError(f"{name}: {error}") from error
    for entry in entries:
        # Where a language has more plural forms than English, only the first matches a source.
        targets = list(entry.msgstr_plural.values()) or [entry.msgstr]
        sources = [entry.msgid, entry.msgid_plural][: 2 if len(targets) == 2 else 1]
        for source, target in zip(sources, targets, strict=False) if not entry.obsolete else ():
            yield Record(name, {"source": source, "target": "" if entry.fuzzy else target})


def _elements(stream: BufferedIOBase, name: str, root: str) -> Iterator[tuple[str, Element]]:
    """Each with its tag, as it ends. The parser fetches no external entity, and bounds internal ones."""
    from xml.etree import ElementTree  # which a command on plain text need not wait for

    try:
        for _, element in ElementTree.iterparse(stream):
            yield (tag := element.tag.rpartition("}")[2]), element
    except (ElementTree.ParseError, ValueError, LookupError) as error:  # the last two for its encoding
        raise InputError(f"{name}: not valid XML ({error})") from error
    if tag != root:
        raise InputError(f"{name}: its root element is {tag}, not {root}")


def _text(element: Element | None) -> str:
    if element is None:
        return ""
    for inner in element.iter():
        if inner.tag.rpartition("}")[2] in _MARKUP_CODES:
            inner.text, inner[:] = "", []
    return "".join(element.itertext())
