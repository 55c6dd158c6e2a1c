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
        ('audio,text\na.wav,"x\nb.wav,y\n', "quotation mark"),
    ],
)
def test_an_unusable_manifest_is_named(tmp_path, content, cause):
    with pytest.raises(WhisperSpecError, match=cause):
        load(tmp_path, "m.csv", content)


def test_a_spreadsheets_line_break_in_a_tsv_cell_stays_in_the_cell(tmp_path):
    assert [item.reference for item in load(tmp_path, "m.tsv", 'audio\ttext\na.wav\t"one\ntwo"\n')] == ["one\ntwo"]
