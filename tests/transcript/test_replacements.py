import pytest

from tests.support.speech import RATE, SAMPLES, sample
from tests.support.transcripts import segment_of, spoken, times_of, transcript_of, transcript_with
from whisper_spec import Transcript, WhisperSpecError, WhisperSpecWarning
from whisper_spec.families.glossary import read_glossary
from whisper_spec.options import DecodeOptions
from whisper_spec.transcript.replacement_list import read_replacements

HEARD = transcript_of(spoken("Ask Jon of open AI, not Jonas."))
RIGHT = "Ask John of OpenAI, not Jonas."


@pytest.mark.parametrize(
    ("text", "pairs", "expected"),
    [
        ("JON, Jon's and Jonas", {"jon": "John"}, "John, John's and Jonas"),
        ("don't, Don", {"don": "Dawn"}, "don't, Dawn"),
        ("Gonna go. We're GONNA go", {"gonna": "going to"}, "Going to go. We're going to go"),
        ("new york, new", {"new": "old", "New  York": "NYC"}, "NYC, old"),
        ("a b", [("a", "b"), ("b", "a")], "b a"),
        ("Jon Hale met Jon", {"Jon": "Jon Hale"}, "Jon Hale met Jon Hale"),
        ("it’s STRASSE cafe\u0301", {"it's": "its", "straße": "Weg", "café": "bar"}, "its Weg bar"),
        ("see plus plus (c++)", {"see plus plus": r"C\1", "c++": "C++"}, r"C\1 (C++)"),
        ("東京|都|と|京都|へ", {"京都": "大阪"}, "東京都と大阪へ"),
    ],
)
def test_whole_words_are_replaced_in_any_case(text, pairs, expected):
    for timed in (True, False):
        assert transcript_of(spoken(text), timed).replaced(pairs).text == expected


def test_each_replacement_has_the_times_of_its_own_words():
    transcript = transcript_of(spoken("by open AI jon smyth today", 1))
    (segment,) = transcript.replaced({"open ai": "OpenAI", "jon smyth": "Jo Smith"}).segments
    assert times_of(segment) == [(" by", 0, 1), (" OpenAI", 1, 3), (" Jo", 3, 4), (" Smith", 4, 5), (" today", 5, 6)]


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(("start", "channel", "is_joined"), [(2, None, True), (9, None, False), (2, 1, False)])
def test_a_phrase_may_run_into_the_next_segment_of_its_speaker(timed, start, channel, is_joined):
    first = segment_of(spoken("Ask jon", 1), timed)
    second = segment_of(spoken("hail now", 1, start), timed, channel)
    transcript = transcript_with(first, second).replaced({"jon hail": "John Hale"})
    assert transcript.text == ("Ask John Hale now" if is_joined else "Ask jon hail now")
    assert len(transcript.segments) == 2 - is_joined
    starts = [word.start for segment in transcript.segments for word in segment.words]
    assert starts == ([0, 1, start, start + 1] if timed else [])


def replaced_by_file(folder, contents, heard=HEARD):
    (folder / "list.csv").write_bytes(contents.encode())
    return heard.replaced(folder / "list.csv").text


def listed(folder, contents):
    (folder / "list.csv").write_bytes(contents.encode())
    return dict(read_replacements(folder / "list.csv").pairs.values())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "contents",
    [
        *(f"jon{each}John\nopen ai{each}OpenAI" for each in (" -> ", "=>", " = ", "→", " > ", "⇒")),
        *(
            f"wrong,right\njon{each}John\nopen ai{each}OpenAI"
            for each in (",", "; ", "\t", " | ", ": ", " - ", "、", "：")
        ),
        "open ai,OpenAI\njon,John",
        "From -> To\njon -> John\nopen ai -> OpenAI",
        "Correction,Mistake\nJohn,jon\nOpenAI,open ai",
        "Wrong spelling,Correct spelling,Notes\njon,John,the host\nopen ai,OpenAI,",
        '\ufeff"Wrong";"Right"\r\n;\r\n"jon";"John";\r\n\r\n"open ai";"OpenAI";\r\n',
        "Episode 12,,\n\nFind,Replace with,Note\njon,John,the host\nopen ai,OpenAI,",
        "| Right | Wrong |\n|:--|---|\n| John | jon |\n| OpenAI | open ai |",
        "| `open ai` | OpenAI |\n| jon | **John** |",
        "1. jon -> John  # the host\n2) open ai -> OpenAI",
        "\u200bjon = > John\n\ufeffopen ai - > OpenAI",
        "正,誤\nJohn,jon\nOpenAI,open ai",
        "open\tai,OpenAI\njon\0,John",
        "sep=;\ncorrect;heard\nJohn;jon\nOpenAI;open ai",
        "# Names, 2026\n- “jon” -> ‘John’\nopen ai, OpenAI\njon = John",
        '{"jon": "John",\n "open ai": "OpenAI"}',
        '\ufeff[["jon", "John"], ["open ai", "OpenAI"]]',
    ],
)
def test_a_list_is_read_as_people_type_or_export_it(tmp_path, contents):
    assert listed(tmp_path, contents) == {"jon": "John", "open ai": "OpenAI"}
    assert replaced_by_file(tmp_path, contents) == RIGHT


@pytest.mark.parametrize(
    ("contents", "pair"),
    [
        ("jon,John", ("jon", "John")),
        ('"C # x" -> y', ("C # x", "y")),
        ("hash -> #", ("hash", "#")),
        ("'Hale, J' -> Hale, K", ("Hale, J", "Hale, K")),
        ("[music] -> x", ("[music]", "x")),
        ("[[inaudible]] -> ?", ("[[inaudible]]", "?")),
        ("10,000 -> 10000", ("10,000", "10000")),
        ("right -> write\na -> b", ("right", "write")),
        ("wrong\tright\nHale, J\tHale", ("Hale, J", "Hale")),
        ("wrong;right\n1,5;15", ("1,5", "15")),
        ("wrong,right\nE=mc2,E=mc²", ("E=mc2", "E=mc²")),
        ('wrong,right\n"a -> b",c', ("a -> b", "c")),
        ("wrong,right\n10:30,half past ten", ("10:30", "half past ten")),
        ("re: a,Re: A\nre: b = Re: B\nre: c; Re: C", ("re: b", "Re: B")),
    ],
)
def test_a_spelling_may_hold_marks(tmp_path, contents, pair):
    assert pair in listed(tmp_path, contents).items()


@pytest.mark.filterwarnings("ignore:These spellings")
@pytest.mark.parametrize(
    "top", ["Fehler,Korrektur", "Fehler;Korrektur", "| Fehler | Korrektur |\n|-|-|", "Folge 1, 2026\nFehler;Korrektur"]
)
def test_a_row_that_may_be_a_header_changes_no_text(tmp_path, top):
    separator = next(each for each in "|;," if each in top)
    contents = f"{top}\njon{separator}John\nopen ai{separator}OpenAI"
    with pytest.raises(WhisperSpecError, match=r"line \d: '.*Fehler.*' may be a header or a pair"):
        replaced_by_file(tmp_path, contents, transcript_of(spoken("Ein Fehler von Jon.")))
    assert replaced_by_file(tmp_path, contents) == RIGHT


@pytest.mark.filterwarnings("ignore:These spellings")
def test_the_first_row_is_marked_as_its_error_says(tmp_path):
    heard = transcript_of(spoken("Ein Fehler von Jon."))
    assert replaced_by_file(tmp_path, "wrong;right\njon;John", heard) == "Ein Fehler von John."
    assert replaced_by_file(tmp_path, "wrong,right\nFehler;Irrtum\njon;John", heard) == "Ein Irrtum von John."


def test_a_row_that_may_be_a_header_fails_only_the_recordings_that_it_would_change(cli, tmp_path):
    listing, out = tmp_path / "list.csv", tmp_path / "out"
    listing.write_text("clouds,Wolken\nyes,aye")
    job = ("transcribe", SAMPLES / "weather.flac", SAMPLES / "yes.wav", "--model", "tiny", "--replace", listing)
    job += ("--padding", "table")
    status, text, err = cli(*job)
    assert status == 1 and "may be a header" in err and text.lower().strip(".!\n") == "aye"

    assert cli(*job, "-o", out, "-f", "json")[0] == 1
    listing.write_text("wrong,right\nclouds,Wolken\nyes,aye")
    assert cli(*job, "-o", out, "-f", "json")[0] == 0
    resumed = Transcript.load(out / "weather.flac.json")
    assert "Wolken" in resumed.text and resumed.stats.windows == 0


def test_live_input_refuses_a_row_that_may_be_a_header_before_anyone_speaks(tiny, tmp_path):
    (tmp_path / "list.csv").write_text("Fehler,Korrektur\njon,John")
    with pytest.raises(WhisperSpecError, match="may be a header"):
        tiny.live(replace=tmp_path / "list.csv")


def test_joined_lists_may_repeat_their_header(tmp_path):
    (tmp_path / "list.csv").write_text("wrong,right\njon,John\n\ufeffWrong,Right\nhail,Hale\n", encoding="utf-8")
    assert transcript_of(spoken("Jon Hail is wrong")).replaced(tmp_path / "list.csv").text == "John Hale is wrong"


def test_a_list_with_no_pairs_gets_a_warning(tmp_path):
    with pytest.warns(WhisperSpecWarning, match="lists no spellings"):
        assert replaced_by_file(tmp_path, "wrong,right\n") == HEARD.text


@pytest.mark.parametrize("top", ["Our names\n", "Names, 2026\nwrong,right"])
def test_a_title_that_may_be_a_mistyped_pair_is_named(tmp_path, top):
    with pytest.warns(WhisperSpecWarning, match="line 1: '.*' is taken for a title"):
        assert replaced_by_file(tmp_path, f"{top}\njon -> John\nopen ai,OpenAI") == RIGHT


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("jon,John\nopen ai OpenAI", "line 2: 'open ai OpenAI' lacks"),
        ("jon,John\num,", "line 2: 'um,' lacks"),
        ("jon John", "line 1: 'jon John' lacks"),
        ("jon,John\n\nHale, J,Hale", "line 3: .* has 3 parts"),
        ("wrong,right\nHale, J,Hale", "line 2: .* has 3 parts"),
        ("jon,John\nJON,Joan", "line 2: .* contradicts an earlier line"),
        ("1,5;15", "line 1: .* can be divided"),
        ("jon -> John\nsmall -> tiny,", "line 2: .* has a stray ','"),
        ("jon,John;\nsmall,tiny;", "line 1: .* has a stray ';'"),
        ("small, smol -> tiny", "line 1: .* has a stray ','"),
        ("jon = John\na = b\nsmall; smol = tiny", "line 3: .* has a stray ';'"),
        ("jon,John\nsmall, smol = tiny", "line 2: .* has a stray ' = '"),
        ("Correct,Whisper output\nJohn,jon", "line 1: .* may be a header"),
        ("jon,John\nhail,Hale", "line 1: .* may be a header"),
        ('{"jon": "John",\n "small": "big",}', "not a JSON list.* line 2"),
        ("{'jon': 'John'}", "not a JSON list"),
        ('{"jon": "John", "jon": "Joan"}', "two spellings"),
        ('{"John": ["jon", "jhon"]}', "not a JSON list"),
        ('["jon", "John"]', "not a JSON list"),
        ('[{"wrong": "jon", "right": "John"}]', "not a JSON list"),
    ],
)
def test_an_ambiguous_line_is_named(tmp_path, contents, cause):
    with pytest.raises(WhisperSpecError, match=cause):
        replaced_by_file(tmp_path, contents)


@pytest.mark.parametrize("value", [["ab"], {"a": 1}, {"a": " "}, 3, [("a", "b", "c")], {"a": "b", "A": "c"}])
def test_python_values_that_are_no_pairs_are_refused(value):
    with pytest.raises(WhisperSpecError, match=r"^replace "):
        HEARD.replaced(value)


def test_a_glossary_may_be_a_list():
    assert read_glossary(DecodeOptions(glossary=iter(["Hale", " New  York", "Hale"]))) == ["Hale", "New York"]
    with pytest.raises(WhisperSpecError, match="list of strings"):
        DecodeOptions(glossary=["Hale", 3])


def test_a_glossary_file_loses_its_comments_and_bullets(tmp_path):
    (tmp_path / "terms.md").write_text("# Names\n- Hale  # the host\nC#\n1. FC Bonn\n")
    assert read_glossary(DecodeOptions(glossary=tmp_path / "terms.md")) == ["Hale", "C#", "1. FC Bonn"]


def test_convert_replaces_and_refuses_a_bad_list_once(cli, tmp_path):
    for name in ("a.json", "b.json"):
        HEARD.save(tmp_path / name)
    command = ("convert", tmp_path / "a.json", tmp_path / "b.json", "--replace", tmp_path / "list.txt")
    status, _, err = cli(*command)
    assert (status, len(err.splitlines())) == (1, 1)
    (tmp_path / "list.txt").write_text("jon -> John\nopen ai -> OpenAI")
    assert cli(*command) == (0, f"{RIGHT}\n" * 2, "")


def test_replacements_reach_files_streams_and_live_input(tiny):
    options = {"language": "en", "word_timestamps": True, "pause": 0.5, "padding": "table"}
    plain = tiny.transcribe(SAMPLES / "hello.wav", **options)
    phrase = "".join(word.word for word in plain.segments[0].words[:2]).strip(" ,.!")
    options["replace"] = {phrase: "Xyzzy"}
    expected = plain.replaced(options["replace"])
    assert expected.text.startswith("Xyzzy")
    assert tiny.transcribe(SAMPLES / "hello.wav", **options).segments == expected.segments
    assert list(tiny.stream(SAMPLES / "hello.wav", **options)) == expected.segments

    session, samples = tiny.live(**options), sample("hello.wav")
    updates = [*session.feed(samples[: 2 * RATE]), *session.feed(samples[2 * RATE :]), *session.finish()]
    assert "".join(update.text for update in updates if update.final) == expected.text
    assert not any(phrase in update.text for update in updates)


def test_pairs_that_never_matched_get_one_warning_for_a_whole_file(tiny):
    pairs = {"small": "little", "Xyzzy": "a", "Plugh": "b"}
    text = tiny.transcribe(SAMPLES / "hello.wav", padding="table").text
    for run in (
        lambda: transcript_of(spoken(text)).replaced(pairs),
        lambda: tiny.transcribe(SAMPLES / "hello.wav", replace=pairs, padding="table"),
        lambda: tiny.align(SAMPLES / "hello.wav", text, replace=pairs, padding="table"),
    ):
        with pytest.warns(WhisperSpecWarning, match=r"never matched: 'Xyzzy', 'Plugh'\.") as raised:
            assert "little" in run().text
        assert len(raised) == 1


@pytest.mark.parametrize(
    ("wrong", "text", "expected"),
    [
        ("istanbul", "İstanbul ve İSTANBUL", "X ve X"),
        ("İZMİR", "izmir", "X"),
        ("ışık", "Işık ve IŞIK", "X ve X"),
        ("IŞIK", "ışık", "X"),
        ("kır", "kir ve kır", "kir ve X"),
    ],
)
def test_turkish_letters_match_across_case(wrong, text, expected):
    assert transcript_of(spoken(text)).replaced({wrong: "X"}).text == expected
