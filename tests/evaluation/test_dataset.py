import pytest

from whisper_spec import WhisperSpecError
from whisper_spec.evaluation.dataset import load_items


def load(folder, name, content, **keywords):
    (folder / name).write_bytes(content.encode())
    return load_items(folder / name, **keywords)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.jsonl", '{"audio": "a.wav", "text": "Ja, schön", "language": "de"}\n\n{"audio": "b.wav", "text": "no"}\n'),
        (
            "m.json",
            '{"audio_filepath": "a.wav", "text": "Ja, schön", "lang": "de-DE"}\n{"path": "b.wav", "text": "no"}',
        ),
        ("m.json", '[{"audio": "a.wav", "text": "Ja, schön", "language": "de"},\n{"audio": "b.wav", "text": "no"}]'),
        ("m.jsonl", '[{"audio": "a.wav", "text": "Ja, schön", "lang": "de"},\n{"audio": "b.wav", "text": "no"}]'),
        ("m.csv", 'audio,text,language\na.wav,"Ja, schön",de\nb.wav,no,\n'),
        (
            "m.csv",
            "\ufeffAudio, by week;;\r\n;;\r\nFile Name; TEXT ;Language\r\na.wav;Ja, schön;German\r\n;;\r\nb.wav;no\r\n",
        ),
        ("m.tsv", "client_id\tpath\tsentence\tlocale\n1\ta.wav\tJa, schön\tde\n2\tb.wav\tno\t\n"),
    ],
)
def test_every_form_of_a_manifest_gives_the_same_items(tmp_path, name, content):
    found = [(item.audio, item.reference, item.language, item.problem) for item in load(tmp_path, name, content)]
    assert found == [(tmp_path / "a.wav", "Ja, schön", "de", None), (tmp_path / "b.wav", "no", None, None)]


def test_common_voices_open_quotes_swallow_no_row_and_its_clips_are_found(tmp_path):
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips" / "a.mp3").touch()
    first, second = load(tmp_path, "test.tsv", 'path\tsentence\na.mp3\t"Come in\nb.mp3\t"No," he said\n')
    assert (first.audio, first.reference, second.reference) == (
        tmp_path / "clips" / "a.mp3",
        '"Come in',
        '"No," he said',
    )


def test_a_bad_row_is_kept_with_its_number(tmp_path):
    items = load(tmp_path, "m.csv", "Title\n\naudio,text\na.wav,one, two\n\n,three\nc.wav,four\n")
    assert [(item.row, bool(item.problem)) for item in items] == [(4, True), (6, True), (7, False)]


def test_nemos_offset_selects_a_clip(tmp_path):
    (item,) = load(tmp_path, "m.json", '{"audio_filepath": "a.wav", "offset": 2, "duration": 1.5}')
    assert (item.clip, item.reference) == ((2, 3.5), None)


def test_a_librispeech_folder_lists_even_its_missing_files(tmp_path):
    (tmp_path / "1" / "2").mkdir(parents=True)
    (tmp_path / "1/2/1-2.trans.txt").write_text("1-2-0000 HELLO THERE\n1-2-0001 GONE\n")
    (tmp_path / "1/2/1-2-0000.flac").touch()
    assert [(item.audio.name, item.reference) for item in load_items(tmp_path)] == [
        ("1-2-0000.flac", "HELLO THERE"),
        ("1-2-0001.flac", "GONE"),
    ]


def test_a_folder_takes_the_text_beside_each_file(tmp_path):
    for name, content in {"a.WAV": "", "a.TXT": "\ufeffone", "b.mp3": "", "b.mp3.txt": "two", "c.ogg": ""}.items():
        (tmp_path / name).write_text(content, encoding="utf-8")
    assert [item.reference for item in load_items(tmp_path)] == ["one", "two", None]


def test_a_limit_takes_a_seeded_sample(tmp_path):
    content = "audio\n" + "".join(f"{i}.wav\n" for i in range(50))
    first, again, other = (load(tmp_path, "m.csv", content, limit=5, seed=seed) for seed in (0, 0, 1))
    assert first == again != other and len(first) == 5


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a.wav,hello\n", "no header"),
        ("audio,text\n", "no recordings"),
        ("audio,text,Text\na.wav,one,two\n", "more than one column named text"),
        ('audio,text\na.wav,"x\nb.wav,y\n', "quotation mark"),
    ],
)
def test_an_unusable_manifest_is_named(tmp_path, content, cause):
    with pytest.raises(WhisperSpecError, match=cause):
        load(tmp_path, "m.csv", content)


def test_a_spreadsheets_line_break_in_a_tsv_cell_stays_in_the_cell(tmp_path):
    assert [item.reference for item in load(tmp_path, "m.tsv", 'audio\ttext\na.wav\t"one\ntwo"\n')] == ["one\ntwo"]


@pytest.mark.parametrize(
    "content",
    [
        "audio,text,notes\na.wav,one, two,\nb.wav,fine,\n",
        "audio,text,notes\na.wav,one,two,\n",
        "audio,text,notes\na.wav,one,two,\nb.wav,fine,\n",
        "audio,text,notes\na.wav,one, two\n",
        "audio,text,notes\na.wav,one, two,\nb.wav,three, four,\n",
        "audio,text,language\na.wav,one, two,\n",
        "audio;text;notes\na.wav;one;two;\nb.wav;fine;\n",
    ],
)
def test_an_unquoted_separator_is_refused_though_the_last_cell_is_empty(tmp_path, content):
    item = load(tmp_path, "m.csv", content)[0]
    assert (item.row, item.reference) == (2, "one two") and "Put quotes" in item.problem


@pytest.mark.parametrize(
    "content",
    [
        "audio,text\na.wav,one,\n",
        "audio,text,notes\na.wav,one,x,\nb.wav,two,y,\n",
        "audio, text, notes\na.wav, one, x\n",
        'audio,text,notes\na.wav,"one", x\n',
    ],
)
def test_a_habit_of_separators_or_spaces_is_not_a_cut_reference(tmp_path, content):
    item = load(tmp_path, "m.csv", content)[0]
    assert (item.reference, item.problem) == ("one", None)


@pytest.mark.parametrize(
    ("name", "content", "reference"),
    [
        ("m.jsonl", '{"audio": "a.wav", "text": NaN, "language": NaN, "start": NaN}', None),
        ("m.jsonl", '{"audio": "a.wav", "text": 42}', "42"),
        ("m.csv", "audio,text\na.wav,NaN\n", None),
        ("m.tsv", 'audio\ttext\tnotes\na.wav\t"one\ttwo"\t\n', "one\ttwo"),
        pytest.param("m.csv", "audio,text\na.wav," + "word" * 40_000, "word" * 40_000, id="long csv"),
        pytest.param("m.tsv", f'audio\ttext\na.wav\t"{"word" * 40_000}"', "word" * 40_000, id="long tsv"),
    ],
)
def test_an_unusual_reference_is_read_rightly(tmp_path, name, content, reference):
    (item,) = load(tmp_path, name, content)
    assert (item.reference, item.problem) == (reference, None)


def test_a_quotation_that_closes_in_a_later_row_swallows_none(tmp_path):
    items = load(tmp_path, "m.tsv", 'path\tsentence\na.mp3\t"Come in\nb.mp3\tand sit"\n')
    assert [item.reference for item in items] == ['"Come in', 'and sit"']


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.csv", "audio,text,language\na.wav,take, it\n"),  # Italian, or the rest of the sentence
        ("m.tsv", 'audio\ttext\na.wav\t"one\ttwo\nthree"\n'),  # one cell, or two rows
    ],
)
def test_a_row_that_reads_two_ways_is_refused(tmp_path, name, content):
    assert "do not match the header" in load(tmp_path, name, content)[0].problem


@pytest.mark.parametrize(
    ("keys", "clip"),
    [
        ('"start": 2, "end": 3.5, "duration": 60', (2, 3.5)),
        ('"start_time": "1:02", "end_time": "0:01:03,5"', (62, 63.5)),
        ('"start": 2, "duration": 1.5', (2, 3.5)),
        ('"offset": 2, "end": 3.5', (2, 3.5)),
        ('"start": 2', (2,)),
        ('"end": 3.5', (0, 3.5)),
        ('"duration": 3.5', None),
    ],
)
def test_start_and_end_select_a_clip(tmp_path, keys, clip):
    (item,) = load(tmp_path, "m.jsonl", f'{{"audio": "a.wav", {keys}}}')
    assert (item.clip, item.problem) == (clip, None)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('"a.wav"', "not a JSON object"),
        ('{"audio": "a.wav", "start": 3, "end": 2}', "not after its start"),
        ('{"audio": "a.wav", "start": "soon"}', "start must be in seconds"),
        ('{"audio": "a.wav", "start": 1, "offset": 2}', "Keep one"),
        ('{"audio": "a.wav", "text": ["one"]}', "text is neither"),
        ('{"audio": "a.wav", "text": Infinity}', "text is neither"),
        ('{"audio": "a.wav", "text": "o\\u0000n\\u0000e"}', "reference holds NUL"),
        ('{"audio": "a\\u0000.wav"}', "no file name can"),
        ('{"audio": "a\\ud800.wav"}', "no file name can"),
        pytest.param('{"audio": ' + "[" * 200_000, "nested too deeply", id="nested"),
    ],
)
def test_a_row_that_cannot_be_scored_is_refused_alone(tmp_path, line, cause):
    good, bad = load(tmp_path, "m.jsonl", '{"audio": "b.wav"}\n' + line)
    assert (good.problem, bad.row, bad.reference) == (None, 2, None) and cause in bad.problem


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.json", '[{"audio": "a.wav"},', "nor a JSON list"),
        pytest.param("m.json", "[" * 200_000, "nested too deeply", id="nested"),
        ("m.csv", "audio,text\n".encode("utf-16-le").decode(), "UTF-16"),
    ],
)
def test_the_true_cause_is_given_for_a_manifest_of_another_kind(tmp_path, name, content, cause):
    with pytest.raises(WhisperSpecError, match=cause):
        load(tmp_path, name, content)


@pytest.mark.parametrize("name", ["m\0.csv", "m" * 300])
def test_a_manifest_whose_name_no_file_can_have_is_refused(tmp_path, name):
    with pytest.raises(WhisperSpecError, match="Cannot read"):
        load_items(tmp_path / name)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.txt": "one", "a.wav.txt": "two"}, [(None, "a.txt and a.wav.txt differ")]),
        ({"A.txt": "one", "a.txt": "two"}, [(None, "A.txt and a.txt differ")]),
        ({"a.txt": "one", "a.wav.txt": "one\n"}, [("one", None)]),
        ({"A.wav": "", "A.txt": "one", "a.txt": "two"}, [("one", None), ("two", None)]),
        ({"a.txt": "o\0n\0e\0"}, [(None, "its reference holds NUL characters")]),
    ],
)
def test_a_folder_never_guesses_at_a_reference(tmp_path, files, expected):
    for name, content in {"a.wav": "", **files}.items():
        (tmp_path / name).write_text(content)
    if len(list(tmp_path.iterdir())) <= len(files):
        pytest.skip("this file system ignores letter case")
    found = [(item.reference, item.problem and item.problem.split(",")[0]) for item in load_items(tmp_path)]
    assert found == expected
