"""The rows of an Excel or OpenDocument workbook."""

from collections.abc import Iterable
from io import BufferedIOBase

from s2s_export.errors import InputError, needs_extra
from s2s_export.text.tables.delimited import Row


class _Date(str):
    """A cell that was stored as a date or a time, so that what was typed into it is lost."""

    place: str


def workbook_rows(stream: BufferedIOBase, name: str) -> list[Row]:
    with needs_extra("tables"):
        import python_calamine
    try:
        book = python_calamine.load_workbook(stream)
        sheets = {
            title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
            for title in book.sheet_names
        }
    except python_calamine.CalamineError as error:
        raise InputError(f"{name}: not a workbook that can be read ({error})") from error
    filled = [title for title, rows in sheets.items() if any(cell != "" for row in rows for cell in row)]
    if len(filled) > 1:
        raise InputError(
            f"{name} has the sheets {', '.join(map(repr, filled))}: save the one to read by itself"
        )
    rows = enumerate(sheets[filled[0]] if filled else [], 1)
    return [Row(number, [_text(cell, f"{name}, line {number}") for cell in row]) for number, row in rows]


def refuse_dates(texts: Iterable[str]) -> None:
    for text in texts:
        if isinstance(text, _Date):
            raise InputError(f"{text.place}: a cell is stored as the date or time {text}; format it as text")


def _text(cell: object, place: str) -> str:
    match cell:
        case str():
            return cell
        case bool():
            return str(cell).upper()
        case int() | float():
            return f"{cell:.15g}"  # all the digits that a spreadsheet keeps
    date = _Date(cell)
    date.place = place
    return date
