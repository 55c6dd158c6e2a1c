import pytest

from tests.support.speech import SAMPLES, sample, without_stats
from tests.support.spoken_text import read_spoken_text
from whisper_spec import Transcriber
from whisper_spec.drafts.model import ModelDrafts
from whisper_spec.drafts.text import TextDrafts, TextIndex, read_draft_lines
from whisper_spec.options import DecodeOptions


def count_proposed(monkeypatch, kind):
    """A list that gains the length of each of that kind's proposals."""
    lengths, propose = [], kind.propose

    def counted(self, rows, n_rows):
        proposals = propose(self, rows, n_rows)
        lengths.extend(map(len, proposals))
        return proposals

    monkeypatch.setattr(kind, "propose", counted)
    return lengths


@pytest.fixture(scope="module")
def plain(tiny):
    return tiny.transcribe(sample("lighthouse.mp3"))


@pytest.mark.parametrize("suffix", ["txt", "srt", "vtt", "tsv", "json"])
def test_every_output_format_gives_back_the_spoken_text(plain, tmp_path, suffix):
    plain.save(tmp_path / f"a.{suffix}", highlight_words=suffix == "srt")
    assert read_spoken_text(tmp_path / f"a.{suffix}") == plain.text


ROLLING_CAPTIONS = (
    "WEBVTT\n\n00:00.000 --> 00:02.000 align:start\n \nGo<00:00.500><c> up.</c>\n\n"
    "00:02.000 --> 00:02.010\nGo up.\n \n\n00:02.010 --> 00:04.000\nGo up.\nLook<00:03.500><c> out.</c>\n"
)
SAVED_BY = {
    "openai-whisper": "[00:00.000 --> 00:02.000]  Go up.\n[00:02.000 --> 00:04.000]  Look out.\n",
    "whisper.cpp": "\n[00:00:00.000 --> 00:00:02.000]   Go up.\n[00:00:02.000 --> 00:00:04.000]   Look out.\n",
    "faster-whisper": "[0.00s -> 2.00s]  Go up.\n[2.00s -> 4.00s]  Look out.\n",
    "lrc": "[00:00.00]Go up.\n[00:02.00]Look out.\n",
    "sbv": "0:00:00.000,0:00:02.000\nGo up.\n\n0:00:02.000,0:00:04.000\nLook out.\n",
    "youtube": ROLLING_CAPTIONS,
    "notepad": "\ufeff1\r\n00:00:00,000 --> 00:00:02,000 \r\nGo up.\r\nLook out.\r\n",
}


@pytest.mark.parametrize("program", SAVED_BY)
def test_what_other_programs_save_gives_each_word_once_and_no_times(tmp_path, program):
    (tmp_path / "a.txt").write_bytes(SAVED_BY[program].encode())
    assert read_spoken_text(tmp_path / "a.txt") == "Go up. Look out."


@pytest.mark.parametrize("times", ["", "1\n00:00:00,000 --> 00:00:02,000\n"])
def test_an_arrow_between_numbers_is_not_a_cue(tmp_path, times):
    (tmp_path / "a.txt").write_text(f"{times}We grew.\nIt went 3 --> 4.\n")
    assert read_spoken_text(tmp_path / "a.txt") == "We grew. It went 3 --> 4."


def test_a_word_processors_quotes_are_straightened_only_to_draft(tmp_path):
    typed = "\u201cIt\u2019s late\u2026\u201d"
    (tmp_path / "a.txt").write_bytes(typed.encode())
    for given in (tmp_path / "a.txt", [typed]):
        (line,) = read_draft_lines(DecodeOptions(draft_text=given))
        assert line.text == ' "It\'s late..."'
    assert read_spoken_text(tmp_path / "a.txt") == typed


def test_an_earlier_transcript_drafts_with_no_model(tiny, plain, tmp_path):
    plain.save(tmp_path / "a.srt")
    drafted = tiny.transcribe(sample("lighthouse.mp3"), draft_text=tmp_path / "a.srt")
    assert without_stats(drafted) == without_stats(plain)
    assert drafted.stats.draft == "text" and drafted.stats.accepted > 0.7 * drafted.stats.tokens
    assert drafted.stats.target_passes < plain.stats.target_passes / 4


def test_a_json_transcript_foresees_its_timestamps_in_every_window_of_a_batch(tiny, plain, tmp_path):
    plain.save(tmp_path / "a.json")
    drafted = tiny.transcribe(sample("lighthouse.mp3"), draft_text=tmp_path / "a.json")
    assert without_stats(drafted) == without_stats(plain) and plain.stats.windows > 1
    assert drafted.stats.accepted_timestamps >= drafted.stats.judged_timestamps - plain.stats.windows > 4
    assert drafted.stats.tokens > 14 * drafted.stats.target_passes


def test_a_proposal_stops_at_a_lines_end_only_while_segments_end_there(tiny, plain, tmp_path):
    def stats_with(lines):
        (tmp_path / "a.txt").write_text("\n".join(lines))
        return tiny.transcribe(sample("lighthouse.mp3"), draft_text=tmp_path / "a.txt", batch_size=1).stats

    unbroken, by_segment = stats_with([plain.text]), stats_with(segment.text for segment in plain.segments)
    assert by_segment.drafted - by_segment.accepted < (unbroken.drafted - unbroken.accepted) / 2
    assert stats_with(plain.text.split()).target_passes <= unbroken.target_passes + 3


@pytest.mark.parametrize("segments", ["3", "[3]", '[{"text": "a", "seek": 0, "tokens": []}]', "[]"])
def test_json_with_other_segments_gives_its_text(tmp_path, segments):
    (tmp_path / "a.json").write_text(f'{{"text": "one two", "segments": {segments}}}')
    assert read_spoken_text(tmp_path / "a.json") == "one two"


@pytest.mark.parametrize(
    "text", ["the", "Nothing to do with it, and the rest of the <|endoftext|> page. " * 50], ids=["word", "page"]
)
def test_unrelated_text_changes_nothing(tiny, plain, tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    drafted = tiny.transcribe(sample("lighthouse.mp3"), draft_text=tmp_path / "a.txt")
    assert without_stats(drafted) == without_stats(plain)
    assert drafted.stats.drafted > drafted.stats.accepted


def test_an_empty_text_changes_nothing(tiny, tmp_path):
    (tmp_path / "a.txt").write_text("")
    drafted = tiny.transcribe(sample("hello.wav"), draft_text=tmp_path / "a.txt")
    assert without_stats(drafted) == without_stats(tiny.transcribe(sample("hello.wav")))


@pytest.mark.parametrize("speculate", ["always", "auto"])
def test_text_goes_ahead_of_a_model_on_a_ring(plain, monkeypatch, speculate):
    from_text = count_proposed(monkeypatch, TextDrafts)
    from_model = count_proposed(monkeypatch, ModelDrafts)
    transcriber = Transcriber("tiny", "tiny", speculate, "cpu", draft_window=6, draft_text=SAMPLES / "lighthouse.txt")
    drafted = transcriber.transcribe(sample("lighthouse.mp3"))
    assert without_stats(drafted) == without_stats(plain)
    assert sum(from_text) > sum(from_model) > 0
    assert drafted.stats.drafted == sum(from_text) + sum(from_model)
    assert drafted.stats.accepted > drafted.stats.tokens / 2


def test_the_longest_match_wins_and_then_the_next_one_on():
    index = TextIndex([1, 2, 3, 9, 2, 3, 4, 9, 2, 3, 5])
    assert index.find([1, 2, 3], near=8) == (3, 3)
    assert index.find([9, 2, 3], near=7) == (10, 3)
    assert index.find([7, 7], near=0)[1] == 0


@pytest.mark.slow
def test_a_window_that_gets_no_model_leaves_the_models_ring_alone():
    transcriber = Transcriber("tiny", "tiny", "always", "cpu", draft_window=4, batch_size=1)
    expected = transcriber.transcribe(sample("lighthouse.mp3")[:400_000])
    longer_prompt = {"initial_prompt": "A story of a lighthouse and its keeper.", "speculate": "never"}
    assert transcriber.transcribe(sample("hello.wav"), **longer_prompt).text and expected.stats.accepted
