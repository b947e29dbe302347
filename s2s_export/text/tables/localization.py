"""The records of translators' files: TMX, XLIFF and gettext's PO. An unfinished translation is empty."""

from collections.abc import Iterator
from io import BufferedIOBase
from typing import TYPE_CHECKING

from s2s_export.errors import InputError, needs_extra
from s2s_export.text.languages import language_code
from s2s_export.text.tables.columns import Columns, unclear_names
from s2s_export.text.tables.records import Record

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_MARKUP_CODES = ("bpt", "ept", "it", "ph", "ut")  # these hold the original document's markup, not its text
_UNTRANSLATED = ("initial", "new", "needs-translation")


def tmx_pairs(stream: BufferedIOBase, name: str, columns: Columns | None) -> list[tuple[str, str]]:
    """Treats each language as a column. The header's `srclang` comes first."""
    source_language, units = "", []
    for tag, element in _elements(stream, name, "tmx"):
        if tag == "header":
            source_language = element.get("srclang", "")
        elif tag == "tu":
            variants = element.iterfind("{*}tuv")
            units.append(
                {it.get(_LANGUAGE, it.get("lang", "")).lower(): _text(it.find("{*}seg")) for it in variants}
            )
            element.clear()
    tags = list(dict.fromkeys(tag for unit in units for tag in unit))
    own = [tag for tag in tags if _is_named(tag, source_language)]
    source, target = columns or ("", "")
    if not columns and len(tags) == 2 and len(own) == 1:
        source, target = sorted(tags, key=lambda tag: tag not in own)
    elif units and not (columns and all(any(_is_named(tag, it) for tag in tags) for it in columns)):
        raise unclear_names(name, tags)

    def text(unit: dict[str, str], wanted: str) -> str:
        named = [
            tag
            for tag in unit
            if _is_named(tag, wanted) and (tag == wanted.lower() or wanted.lower() not in tags)
        ]
        return unit[named[0]] if named else ""

    return [(text(unit, source), text(unit, target)) for unit in units]


def _is_named(tag: str, wanted: str) -> bool:
    """`en` stands for all its regions and scripts, and `en-GB` for itself alone."""
    return tag == wanted.lower() or (wanted.isalpha() and language_code(tag) == (language_code(wanted) or ""))


def xliff_records(stream: BufferedIOBase, name: str) -> Iterator[Record]:
    """XLIFF 1 has a trans-unit for each pair, and XLIFF 2 a segment."""
    directions = set()
    for tag, element in _elements(stream, name, "xliff"):
        if tag in ("trans-unit", "unit"):
            for segment in [element] if tag == "trans-unit" else element.iterfind("{*}segment"):
                source, target = segment.find("{*}source"), segment.find("{*}target")
                states = {it.get("state") for it in (segment, target) if it is not None}
                unfinished = element.get("translate") == "no" or not states.isdisjoint(_UNTRANSLATED)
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
    """Yields each element with its tag. The parser fetches no external entity, and bounds internal ones."""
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
