"""Reading wrong and right spellings, as people type or export them."""

import csv
import re
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from whisper_spec.errors import FileError, first_line, warn
from whisper_spec.options import DecodeOptions, Pairs, StrPath
from whisper_spec.system.text_file import parse_json, read_text
from whisper_spec.transcript.replacements import Replacements, folded
from whisper_spec.transcript.typed_list import list_entries

_SEPARATORS = ("→", "\t", ";", "=", ",", "，")
_RARE_SEPARATORS = ("|", ":", "—", ">", "＝", "；", "：", "、")  # titles and spellings hold these too
_PAIR_SEPARATORS = ("→", "=", "＝", ">")  # no table is exported with one of these
_EXPORTED_SEPARATORS = ("\t", ";", ",")  # a spreadsheet that uses one of these puts no quotes around the others
# The csv module divides at one character, so the other ways to type a separator are turned into that.
_QUOTED_OR_VARIANT = {
    "→": re.compile(r'("[^"]*")|[-=–—]+ ?>|[⇒⇨➔➜➡⟶]\ufe0f?'),
    "—": re.compile(r'("[^"]*")|\s[-–]+\s'),
}
_STRAIGHT_QUOTES = str.maketrans("“”„\0", '""" ')  # and no NUL, which fixed-width exports leave
_WRAPPED = re.compile(r"^(?:['‘](.*)['’]|\*\*(.+)\*\*|`(.+)`)$")  # in single quotes, or as Markdown's bold or code
_NOT_A_ROW = re.compile(r'[\s,;"]*|sep=.')  # empty cells, or Excel's note of its separator
_QUOTED = re.compile(r"""["“„][^"“”]*["“”]|(?<!\w)['‘][^'‘’]*['’](?!\w)""")
_LIST_MARK = re.compile(r"[;，；、]|(?<!\d),|,(?!\d)")  # but not the comma of 10,000
_JSON_OPENING = re.compile(r'\s*(\{\s*["\'}]|\[\s*(\[\s*)?["{\]])')
_HEADING = r"\W*({})([ _](spelling|word|text|term|phrase|name|value|as|with|for)s?)?\W*"
_WRONG_HEADING = _HEADING.format(
    "wrong|incorrecto?|(mis)?heard|misspell(ed|ing)|mistake|error|typo|original|old|from|find|search|before|source|"
    "replace(?! with)|word|term|falsch|faux|誤り?|(修正|置換|変換|変更)前|错误|錯誤"
)
_RIGHT_HEADING = _HEADING.format(
    "right|correct(ed|ion|o)?|replace(ment)?|fix(ed)?|should be|new|to|with|after|target|"
    "richtig|juste|正|(修正|置換|変換|変更)後|正确|正確"
)
_ADVICE = "Write one pair a line, as wrong -> right, and put a spelling that holds a separator in quotes."


class _Row(NamedTuple):
    place: str  # its file, line number and text, for a message
    text: str
    separator: str
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def headed(self, heading: str) -> list[int]:
        return [index for index, cell in enumerate(self.cells) if re.fullmatch(heading, folded(cell))]

    @property
    def columns(self) -> tuple[int, int] | None:
        """Those of the wrong and the right spellings, if the row is a header."""
        choices = product(self.headed(_WRONG_HEADING), self.headed(_RIGHT_HEADING))
        return next(((wrong, right) for wrong, right in choices if wrong != right), None)


def read_replacements(source: StrPath | Pairs | None) -> Replacements:
    """From the value of the option `replace`."""
    if source is None or isinstance(source, tuple):
        return Replacements(source or ())
    text = read_text(Path(source))
    is_json = Path(source).suffix.lower() == ".json" or _JSON_OPENING.match(text)
    try:
        return _parse_json(text, str(source)) if is_json else _parse(text, str(source))
    except csv.Error as error:
        raise FileError(f"{source} is not a list of spellings: {first_line(error)}.") from None


def _parse_json(text: str, name: str) -> Replacements:
    try:
        items = parse_json(text, object_pairs_hook=tuple)  # a dict would hide a key that is given twice
        pairs = items if isinstance(items, tuple | list) else [items]
        return Replacements(DecodeOptions(replace=pairs).replace or ())
    except ValueError as error:
        advice = 'Write it as {"wrong": "right", ...}'
        raise FileError(f"{name} is not a JSON list of spellings: {first_line(error)}. {advice}.") from None


@lru_cache(maxsize=8)  # a run reads its list more than once, and is to warn once
def _parse(text: str, name: str) -> Replacements:
    rows = _rows(text, name)
    divided = [index for index, row in enumerate(rows) if len(row.filled) > 1]
    header = next((rows[index] for index in divided[:2] if rows[index].columns), None)  # a title may be divided too
    n_titles = rows.index(header) if header else min(divided, default=0)
    titles, rows = rows[:n_titles], rows[n_titles:]
    if header:  # lists that were joined repeat it
        rows = [row for row in rows if list(map(folded, row.cells)) != list(map(folded, header.cells))]

    doubts = {} if header else _doubts(rows)
    pairs: dict[str, tuple[str, str]] = {}
    for row in rows:
        wrong, right = _pair(row, header)
        if pairs.get(folded(wrong), (wrong, right))[1] != right:
            raise FileError(f"{row.place} contradicts an earlier line for {wrong!r}. Keep one of them.")
        pairs[folded(wrong)] = wrong, right
    if not pairs:
        warn(f"{name} lists no spellings, so nothing is replaced.")
    for title in titles:
        if len(title.filled) > 1 or not header:  # it may have been meant as a pair
            warn(f"{title.place} is taken for a title. Start it with '# ' if it is one.")
    return Replacements(pairs.values(), doubts)


def _cells(line: str, separator: str) -> list[str]:
    line = line.translate(_STRAIGHT_QUOTES)
    if separator in _QUOTED_OR_VARIANT:
        line = _QUOTED_OR_VARIANT[separator].sub(lambda match: match[1] or separator, line)
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [_WRAPPED.sub(r"\1\2\3", " ".join(cell.split())) for cell in cells]


def _rows(text: str, name: str) -> list[_Row]:
    """A line is divided at its arrow, or else at whichever of its separators divides the most lines."""
    lines = {number: line for number, line in list_entries(text).items() if not _NOT_A_ROW.fullmatch(line)}
    divided = {
        separator: {number for number, line in lines.items() if sum(map(bool, _cells(line, separator))) > 1}
        for separator in (*_SEPARATORS, *_RARE_SEPARATORS)
    }
    n_usual = len({number for separator in _SEPARATORS for number in divided[separator]})
    rare = [separator for separator in _RARE_SEPARATORS if len(divided[separator]) > n_usual]
    by_use = sorted([*_SEPARATORS, *rare], key=lambda separator: -len(divided[separator]))
    rows = []
    for number, line in lines.items():
        place = f"{name}, line {number}: {line.strip()[:60]!r}"
        separator, *others = [each for each in ("→", *by_use) if number in divided[each]] or ["→"]
        if others and separator not in ("→", "\t") and divided[others[0]] == divided[separator]:
            raise FileError(f"{place} can be divided at {separator!r} or at {others[0]!r}. {_ADVICE}")
        rows.append(_Row(place, line, separator, _cells(line, separator)))
    return rows


def _doubts(rows: list[_Row]) -> dict[str, str]:
    """For a list with no known header: the rows at its top that may be one, with the error for each.
    A title may stand above a header, so they run to the first that is divided as the last row is."""
    doubts = {}
    for row in rows[:-1]:
        is_respelling = len({folded(cell).replace(" ", "") for cell in row.filled}) == 1  # open ai,OpenAI
        if row.separator in _PAIR_SEPARATORS or is_respelling:
            break
        message = (
            f"{row.place} may be a header or a pair. If it is a header, name its two columns wrong and right. "
            "If it is a pair, add the line wrong,right above it. Start a title with '# '."
        )
        if 0 in row.headed(_RIGHT_HEADING):  # every row below it may be backwards
            raise FileError(message)
        doubts[folded(row.filled[0])] = message
        if row.separator == rows[-1].separator:
            break
    return doubts


def _pair(row: _Row, header: _Row | None) -> tuple[str, str]:
    cells = row.filled
    if header and (columns := header.columns):
        n_columns = len(header.cells)
        if row.separator == header.separator and not any(row.cells[n_columns:]):
            padded = row.cells + [""] * n_columns
            cells = [padded[column] for column in columns if padded[column]]
        elif columns[0] > columns[1] and row.separator != "→":
            cells = cells[::-1]
    if len(cells) != 2:
        problem = f"has {len(cells)} parts" if cells[2:] else "lacks a spelling or a separator"
        raise FileError(f"{row.place} {problem}. {_ADVICE}")
    wrong, right = cells
    if row.separator in _EXPORTED_SEPARATORS:
        stray = _LIST_MARK.match(right[-1]) or (row.separator != "\t" and re.search(" = ", wrong + right))
    else:
        stray = _LIST_MARK.match(right[-1]) or _LIST_MARK.search(wrong)
    if stray and not _QUOTED.search(row.text):
        raise FileError(f"{row.place} has a stray {stray[0]!r}. {_ADVICE}")
    return wrong, right
