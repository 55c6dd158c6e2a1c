"""The formats for spreadsheets, in which text must stay text."""

import csv
import io
import math
import re

from whisper_spec.options import SubtitleOptions
from whisper_spec.transcript.boundaries import one_line
from whisper_spec.transcript.layout import text_line
from whisper_spec.transcript.segments import Segment, Writable
from whisper_spec.transcript.speakers import who

CSV_HEADER = "file,start,end,speaker,text,confidence\n"
BYTE_ORDER_MARK = "\ufeff"  # without it, Excel does not take a file for UTF-8
_FORMULA_STARTS = ("=", "+", "-", "@")
# Excel would make a number, a date or a truth value of these, and so turn 007 into 7.
_MONTH = "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sept?|oct(ober)?|(sept|nov|dec)(ember)?"
_VALUE = re.compile(rf"true|false|(?=.*\d)[\d\W]*(?:(?:e|[ap]m?|{_MONTH})[\d\W]*)?", re.IGNORECASE)


def confidence(segment: Segment) -> float | None:
    """The chance that its two most doubtful words are both right, or without word times its window's mean.
    docs/performance.md compares it with other measures."""
    if probabilities := sorted(word.probability for word in segment.words if word.probability is not None):
        return math.prod(probabilities[:2])
    return math.exp(min(segment.avg_logprob, 0)) if segment.avg_logprob else None


def csv_table(transcript: Writable, _: SubtitleOptions) -> str:
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    for segment in transcript.segments:
        if segment.text.strip():
            file, speaker, text = map(_csv_cell, (transcript.audio_name, who(segment), segment.text))
            sureness = confidence(segment)
            times = f"{segment.start:.2f}", f"{segment.end:.2f}"
            writer.writerow([file, *times, speaker, text, "" if sureness is None else f"{sureness:.4f}"])
    return CSV_HEADER + table.getvalue()


def _csv_cell(text: str) -> str:
    """Where the list separator is a semicolon, Excel also starts a cell after one of those."""
    text = re.sub(r";(?=\"?[-=+@])", "; ", one_line(text))
    return f"'{text}" if text.startswith(_FORMULA_STARTS) or _VALUE.fullmatch(text) else text


def tsv_table(transcript: Writable, _: SubtitleOptions) -> str:
    rows = ["start\tend\ttext\n"]
    for segment in transcript.segments:
        start_ms = round(segment.start * 1000)
        end_ms = round(segment.end * 1000)
        rows.append(f"{start_ms}\t{end_ms}\t{_tsv_cell(text_line(segment))}\n")
    return "".join(rows)


def _tsv_cell(text: str) -> str:
    if text.startswith(_FORMULA_STARTS):
        return f"'{text}"
    if text.startswith('"'):  # a spreadsheet takes that for a quoted field
        escaped = text.replace('"', '""')
        return f'"{escaped}"'
    return text
