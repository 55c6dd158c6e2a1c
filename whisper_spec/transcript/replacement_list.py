"""Reading wrong and right spellings, as people type or export them."""

import csv
import re
import warnings
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from whisper_spec.errors import FileError, OptionError, WhisperSpecWarning, first_line
from whisper_spec.options import DecodeOptions, Pairs, StrPath
from whisper_spec.system.text_file import parse_json, read_text
from whisper_spec.transcript.replacements import Replacements, folded
from whisper_spec.transcript.typed_list import list_entries

_ARROW = "→"
_SEPARATORS = (_ARROW, "\t", "=", ";", ",", "，")
_DASH = "—"
_RARE_SEPARATORS = ("|", ":", _DASH, ">", "＝", "；", "：", "、")  # titles and spellings hold these too
# The csv module divides at one character, so the other ways to type a separator are turned into that.
_QUOTED_OR_VARIANT = {
    _ARROW: re.compile(r'("[^"]*")|[-=–—]+ ?>|[⇒⇨➔➜➡⟶]\ufe0f?'),
    _DASH: re.compile(r'("[^"]*")|\s[-–]+\s'),
}
_STRAIGHT_QUOTES = str.maketrans("“”„\0", '""" ')  # and no NUL, which fixed-width exports leave
_WRAPPED = re.compile(r"^(?:['‘](.*)['’]|\*\*(.+)\*\*|`(.+)`)$")  # in single quotes, or as Markdown's bold or code
_NOT_A_ROW = re.compile(r'[\s,;"]*|sep=.')  # empty cells, or Excel's note of its separator
_MAX_TITLE_ROWS = 3
_QUOTED = re.compile(r"""["“„][^"“”]*["“”]|(?<!\w)['‘][^'‘’]*['’](?!\w)""")
_LIST_MARKS = (",", ";", "，", "；", "、")
_EXPORTED_SEPARATORS = ("\t", ";", ",")  # a spreadsheet that uses one of these puts no quotes around the others
_JSON_OPENING = re.compile(r'\s*(\{\s*["\'}]|\[\s*(\[\s*)?["{\]])')
# These open a heading far more often than a spelling. "to", "new" and "word" do not.
_HEADING_OPENING = re.compile(
    r"((in)?correct(ed|ion)?|wrong|right|(mis)?heard|replace(ment)?|spelling|actual|(whisper )?(output|transcript))\b"
)
_DIGIT_GROUPING = re.compile(r"(?<=\d),(?=\d)")


def _heading(*names: str) -> re.Pattern[str]:
    return re.compile(rf"\W*({'|'.join(names)})([ _](spelling|word|text|term|phrase|name|value|as|with|for)s?)?\W*")


_WRONG_HEADING = _heading(
    *("wrong", "incorrect", "misheard", "heard", "misspell(ed|ing)", "mistake", "error", "typo", "original", "old"),
    *("from", "find", "search", "before", "source", "replace(?! with)", "word", "term", "falsch", "faux", "incorrecto"),
    *("誤り?", "(修正|置換|変換|変更)前", "错误", "錯誤"),
)
_RIGHT_HEADING = _heading(
    *("right", "correct(ed|ion)?", "replace(ment)?", "fix(ed)?", "should be", "new", "to", "with", "after", "target"),
    *("richtig", "juste", "correcto", "正", "(修正|置換|変換|変更)後", "正确", "正確"),
)


class _Row(NamedTuple):
    number: int  # of its line
    text: str
    separator: str | None  # None if it has one cell
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


class _LineError(Exception):
    def __init__(self, number: int, text: str, problem: str) -> None:
        super().__init__(f"line {number}: {text.strip()[:60]!r} {problem}")


def read_replacements(source: StrPath | Pairs | None) -> Replacements:
    """From the value of the option `replace`."""
    if source is None:
        return Replacements()
    if isinstance(source, tuple):
        return _from_pairs(source)
    text = read_text(Path(source))
    if Path(source).suffix.lower() == ".json" or _JSON_OPENING.match(text):
        return _parse_json(text, str(source))
    return _parse(text, str(source))


def _from_pairs(pairs: Pairs) -> Replacements:
    if clash := _first_clash(list(pairs)):
        earlier, later = (pairs[index] for index in clash)
        raise OptionError(f"replace gives {later[0]!r} two spellings, {earlier[1]!r} and {later[1]!r}. Keep one.")
    return Replacements(pairs)


def _parse_json(text: str, name: str) -> Replacements:
    try:
        items = parse_json(text, object_pairs_hook=tuple)  # a dict would hide a key that is given twice
        if not isinstance(items, tuple | list) or not all(map(_is_pair_of_texts, items)):
            raise ValueError("it does not pair each wrong spelling with one right one")
        return _from_pairs(DecodeOptions(replace=items).replace or ())
    except ValueError as error:
        advice = 'Write it as {"wrong": "right", ...}'
        raise FileError(f"{name} is not a JSON list of spellings: {first_line(error)}. {advice}.") from None


def _is_pair_of_texts(item: object) -> bool:
    return isinstance(item, tuple | list) and [type(part) for part in item] == [str, str]


@lru_cache(maxsize=8)  # a run reads its list more than once, and is to warn once
def _parse(text: str, name: str) -> Replacements:
    try:
        titles, header, rows = _divide(_rows(text))
        pairs = [_pair(row, header) for row in rows]
        if clash := _first_clash(pairs):
            earlier, later = (rows[index] for index in clash)
            raise _LineError(later.number, later.text, f"contradicts line {earlier.number}. Keep one of them.")
    except _LineError as error:
        raise FileError(f"{name}, {error}") from None
    if not pairs:
        warnings.warn(f"{name} lists no spellings, so nothing is replaced.", WhisperSpecWarning, stacklevel=2)
    for title in titles:
        if title.separator or not header:  # it may have been meant as a pair
            notice = f"{name}, line {title.number}: {title.text.strip()[:60]!r} is taken for a title."
            warnings.warn(f"{notice} Start it with '# ' if it is one.", WhisperSpecWarning, stacklevel=2)
    return Replacements(pairs)


def _first_clash(pairs: list[tuple[str, str]]) -> tuple[int, int] | None:
    """The places of two pairs that give one wrong spelling different right ones."""
    first_places: dict[str, int] = {}
    for index, (wrong, right) in enumerate(pairs):
        first = first_places.setdefault(folded(wrong), index)
        if pairs[first][1] != right:
            return first, index
    return None


def _cells(line: str, separator: str) -> list[str]:
    line = line.translate(_STRAIGHT_QUOTES)
    if separator in _QUOTED_OR_VARIANT:
        line = _QUOTED_OR_VARIANT[separator].sub(lambda match: match[1] or separator, line)
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [_WRAPPED.sub(r"\1\2\3", " ".join(cell.split())) for cell in cells]


def _readings(number: int, line: str) -> dict[str, list[str]]:
    """The line's cells, for each separator that gives it more than one."""
    try:
        readings = {separator: _cells(line, separator) for separator in (*_SEPARATORS, *_RARE_SEPARATORS)}
    except csv.Error as error:
        raise _LineError(number, line, f"cannot be read: {first_line(error)}.") from None
    return {separator: cells for separator, cells in readings.items() if sum(map(bool, cells)) > 1}


def _separator_counts(readings: list[dict[str, list[str]]]) -> Counter[str]:
    """How many lines each separator divides. A rare one is left out unless it divides more than the usual ones do,
    and the last line too, which is no title."""
    counts = Counter(separator for reading in readings for separator in reading)
    n_usual = sum(any(separator in reading for separator in _SEPARATORS) for reading in readings)
    for separator in _RARE_SEPARATORS:
        if counts[separator] <= n_usual or separator not in readings[-1]:
            del counts[separator]
    return counts


def _rows(text: str) -> list[_Row]:
    """Lines may differ in their separator. Where one has several, that of most lines counts."""
    lines = {number: line for number, line in list_entries(text).items() if not _NOT_A_ROW.fullmatch(line)}
    readings = {number: _readings(number, line) for number, line in lines.items()}
    counts = _separator_counts(list(readings.values()))
    rows = []
    for number, line in lines.items():
        reading = {separator: cells for separator, cells in readings[number].items() if separator in counts}
        most = max((counts[separator] for separator in reading), default=0)
        likely = [separator for separator in reading if counts[separator] == most]
        if _ARROW in reading:
            likely = [_ARROW]
        elif "\t" in likely:
            likely = ["\t"]
        if len(likely) > 1:
            likely = [separator for separator in likely if len(reading[separator]) == 2] or likely
        if len(likely) > 1:
            problem = f"can be divided at {likely[0]!r} or at {likely[1]!r}. Write it as: wrong -> right"
            raise _LineError(number, line, problem)
        rows.append(_Row(number, line, likely[0], reading[likely[0]]) if likely else _Row(number, line, None, [line]))
    return rows


def _folded_cells(row: _Row) -> list[str]:
    return [folded(cell) for cell in row.cells]


def _columns(row: _Row) -> tuple[int, int] | None:
    """Those of the wrong and the right spellings, if the row is a header."""
    cells = list(enumerate(_folded_cells(row)))
    wrong = [index for index, cell in cells if _WRONG_HEADING.fullmatch(cell)]
    right = [index for index, cell in cells if _RIGHT_HEADING.fullmatch(cell)]
    return next(((a, b) for a in wrong for b in right if a != b), None)


def _may_be_header(row: _Row) -> bool:
    """Whether a row that names no pair of columns looks like a header all the same. An arrow shows its own way."""
    only_changes_case = len(set(map(folded, row.filled))) == 1
    if row.separator in (None, _ARROW) or only_changes_case:
        return False
    return any(_HEADING_OPENING.match(folded(cell)) for cell in row.filled)


def _divide(rows: list[_Row]) -> tuple[list[_Row], _Row | None, list[_Row]]:
    """Into titles, a header and the pairs."""
    for index, row in enumerate(rows[: _MAX_TITLE_ROWS + 1]):
        pairs_above = [above for above in rows[:index] if above.separator == row.separator]
        if _columns(row) and len(pairs_above) <= 1:
            below = rows[index + 1 :]  # lists that were joined repeat their header
            return rows[:index], row, [each for each in below if _folded_cells(each) != _folded_cells(row)]

    leading = enumerate(rows[: _MAX_TITLE_ROWS + 1])
    n_titles = next((index for index, row in leading if row.separator), 0)
    titles, rows = rows[:n_titles], rows[n_titles:]
    if rows and _may_be_header(rows[0]):
        problem = "may be a header or a pair. Make it wrong,right (or right,wrong), or put that line above it."
        raise _LineError(rows[0].number, rows[0].text, problem)
    if len(rows) > 1 and rows[1].number > rows[0].number + 1:
        first, *rest = rows
        if all(row.separator == rest[0].separator != first.separator for row in rest) and rest[0].separator:
            problem = "may be a title or a pair. Start it with '# ', or write it like the lines below."
            raise _LineError(first.number, first.text, problem)
    return titles, None, rows


def _pair(row: _Row, header: _Row | None) -> tuple[str, str]:
    pair = _two_cells(row, header)
    assert row.separator
    unquoted = row._replace(cells=_cells(_QUOTED.sub("x", row.text), row.separator))
    wrong, right = _two_cells(unquoted, header)
    if row.separator in (",", ";") and any(" = " in cell for cell in (wrong, right)):
        problem = f"can be divided at {row.separator!r} or at '='. Write it as: wrong -> right"
        raise _LineError(row.number, row.text, problem)
    for mark in _LIST_MARKS:
        if any(cell.startswith(mark) or cell.endswith(mark) for cell in (wrong, right)):
            raise _LineError(row.number, row.text, f"has a stray {mark!r}. Take it out, or put the spelling in quotes.")
        if mark in _DIGIT_GROUPING.sub("", wrong) and row.separator not in _EXPORTED_SEPARATORS:
            problem = "may list several wrong spellings. Give each a line, or put the one spelling in quotes."
            raise _LineError(row.number, row.text, problem)
    return pair


def _two_cells(row: _Row, header: _Row | None) -> tuple[str, str]:
    cells = row.filled
    columns = _columns(header) if header else None
    if header and columns:
        n_columns = len(header.cells)
        if row.separator == header.separator and not any(row.cells[n_columns:]):
            padded = row.cells + [""] * n_columns
            cells = [padded[column] for column in columns if padded[column]]
        elif columns[0] > columns[1] and row.separator != _ARROW:
            cells = cells[::-1]
    if len(cells) < 2:
        raise _LineError(row.number, row.text, "lacks a spelling or a separator. Write it as: wrong -> right")
    if len(cells) > 2:
        problem = (
            f"has {len(cells)} parts. Give a wrong and a right spelling, in quotes if they hold {row.separator!r}."
        )
        raise _LineError(row.number, row.text, problem)
    return cells[0], cells[1]
