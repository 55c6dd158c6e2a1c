"""-f html, in a real browser."""

import json
import shutil
from dataclasses import replace

import pytest
import srt

from tests.support.browser import PHONE, THEMES, assert_fits_the_width, chromium, expect
from tests.support.editing import correct, downloaded
from tests.support.speech import ROOT, SAMPLES
from tests.support.transcripts import segment_of, spoken, transcript_with
from whisper_spec import Transcript
from whisper_spec.transcript.corrections import retimed

pytestmark = pytest.mark.slow

INTERVIEW = Transcript.load(ROOT / "tests/stored/transcript-1-speakers.json")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def opened(browser, path, **settings):
    page = browser.new_page(**settings)
    page.goto(path.as_uri())
    return page


@pytest.fixture
def path(tmp_path):
    shutil.copy(SAMPLES / "interview.mp3", tmp_path / "talk.mp3")
    INTERVIEW.save(tmp_path / "talk.html")
    return tmp_path / "talk.html"


@pytest.fixture
def open_tab(browser):
    """Tabs of one browser, which has no network. No script may fail in them."""
    context = browser.new_context(offline=True)
    errors = []
    context.on("weberror", lambda error: errors.append(error.error))

    def open_one(path):
        page = context.new_page()
        page.goto(path.as_uri())
        return page

    yield open_one
    context.close()
    assert not errors


def saved(page, folder):
    name, text = downloaded(page, page.get_by_text("Save JSON").click)
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def with_doubts(transcript, *doubtful):
    def scored(segment):
        words = [replace(word, probability=0.2 if word.word.strip() in doubtful else 0.9) for word in segment.words]
        return replace(segment, words=words)

    return transcript.with_segments([*map(scored, transcript.segments)], transcript.speaker_turns)


def selected(page):
    return page.get_by_label("Line's text").evaluate("box => box.value.slice(box.selectionStart, box.selectionEnd)")


def assert_a_click_plays_from(page, text):
    (word,) = (word for segment in INTERVIEW.segments for word in segment.words if word.word.strip() == text)
    page.evaluate("() => { document.querySelector('audio').onseeking = e => window.sought = e.target.currentTime }")
    page.get_by_text(text, exact=True).click()
    page.wait_for_function(f"() => Math.abs(window.sought - {word.start}) < 0.1")
    page.wait_for_function(f"() => document.querySelector('audio').currentTime > {word.start + 0.2}")


def test_it_finds_the_recording_and_plays_from_each_word(browser, tmp_path):
    shutil.copy(SAMPLES / "interview.mp3", tmp_path / "talk #1.mp3")
    INTERVIEW.save(tmp_path / "talk #1.html", speaker_names="Host,Guest", offset=60)
    page = browser.new_page()
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "talk #1.html").as_uri())
    expect(page.locator(".opens option:checked")).to_have_text(["Guest", "Host", "Guest", "Host", "Guest"])
    expect(page.get_by_role("status")).to_contain_text("Click a word")
    assert_a_click_plays_from(page, "beginner")
    assert_a_click_plays_from(page, "hardest")
    expect(page.locator(".now")).to_have_count(1)
    page.get_by_title("Play from here").nth(1).click()
    page.keyboard.press("Space")
    assert page.evaluate("document.querySelector('audio').paused")
    assert all(url.startswith(("file:", "data:")) for url in requests)


def test_the_reader_can_pick_a_recording_after_a_wrong_one(browser, tmp_path):
    INTERVIEW.save(tmp_path / "alone.html")
    page = opened(browser, tmp_path / "alone.html")
    expect(page.get_by_role("status")).to_contain_text("Choose it here")
    page.locator("#pick").set_input_files(SAMPLES / "interview.txt")
    expect(page.get_by_role("status")).to_contain_text("cannot play interview.txt")
    page.locator("#pick").set_input_files(SAMPLES / "interview.mp3")
    expect(page.get_by_role("status")).to_contain_text("Click a word")
    assert_a_click_plays_from(page, "beginner")


def test_text_stays_text_and_doubts_are_marked_on_a_phone_and_on_paper(browser, tmp_path):
    markup = '</script><img/src=x/onerror=document.title=1>{{7*7}}"&amp;'
    words = [replace(word, probability=0.95) for word in spoken(f"{markup} unsure {'long' * 40}")]
    words[1] = replace(words[1], probability=0.2)
    transcript = replace(transcript_with(replace(segment_of(words), speaker=markup)), audio_name=markup)
    transcript.save(tmp_path / "page.html")
    for theme in THEMES:
        page = opened(browser, tmp_path / "page.html", viewport=PHONE, color_scheme=theme)
        expect(page.locator("h1, option, .text span:first-of-type")).to_have_text([markup] * 3)
        expect(page.locator("img")).to_have_count(0)
        expect(page.locator(".doubtful")).to_have_text(["unsure"])
        assert_fits_the_width(page)
    page.get_by_label("Name of speaker 1").fill(f"{markup}!")
    correct(page, 0, f"{markup} {markup} unsure")
    page.reload()
    expect(page.locator("option, .text")).to_have_text([f"{markup}!", f"{markup} {markup} unsure"])
    expect(page.locator("img")).to_have_count(0)
    (segment,) = Transcript.load(saved(page, tmp_path)).segments
    assert (segment.speaker, segment.text) == (f"{markup}!", f" {markup} {markup} unsure")
    page.emulate_media(media="print")
    expect(page.locator("header")).to_be_hidden()
    expect(page.locator(".doubtful")).to_have_css("text-decoration-style", "dotted")


def test_a_transcript_goes_through_the_page_and_convert_to_corrected_subtitles(cli, open_tab, tmp_path):
    audio = shutil.copy(SAMPLES / "interview.mp3", tmp_path)
    (tmp_path / "turns.rttm").write_text(INTERVIEW.render("rttm"))
    flags = ("--model", "base", "--speaker-turns", tmp_path / "turns.rttm", "-f", "html", "-o", tmp_path)
    assert cli("transcribe", audio, *flags)[0] == 0
    page = open_tab(tmp_path / "interview.mp3.html")
    page.get_by_text("bread.", exact=True).dblclick()
    page.keyboard.type("sourdough bread from the north")
    page.get_by_label("Name of speaker 2").click()
    page.keyboard.type("Ada")
    page.get_by_text("Add a speaker").click()
    page.keyboard.type("Cleo")
    page.locator(".line", has_text="beginner").get_by_label("Who says").select_option(label="Cleo")
    correct(page, page.locator(".line").count() - 1, "")
    shown = " ".join(page.locator(".text").all_text_contents()).split()

    path = saved(page, tmp_path)
    assert path.name == "interview.mp3.json" and json.loads(path.read_text())["text"].split() == shown
    status, out, err = cli("convert", path, "-f", "srt", "--max-line-width", 200)
    assert (status, err) == (0, "")
    cues = [cue.content.split(": ") for cue in srt.parse(out)]
    assert " ".join(text for _, text in cues).split() == shown and "sourdough bread from the north." in out
    speaker_of = {word: speaker for speaker, text in cues for word in text.split()}
    assert [speaker_of[word] for word in ("Welcome", "shop", "beginner")] == ["Speaker_1", "Ada", "Cleo"]
    assert {line.split()[7] for line in cli("convert", path, "-f", "rttm")[1].splitlines()} == {
        "Speaker_1",
        "Ada",
        "Cleo",
    }
    _, out, _ = cli("convert", path, "-f", "srt", "--max-words-per-line", 1, "--no-speaker-labels")
    added = [cue for cue in srt.parse(out) if cue.content in ("sourdough", "from", "north.")]
    assert len(added) == 3 and all((cue.end - cue.start).total_seconds() > 0.1 for cue in added)


def test_without_edits_it_saves_the_transcript_and_a_new_name_keeps_the_turns(open_tab, path):
    page = open_tab(path)
    assert Transcript.load(saved(page, path.parent)) == INTERVIEW
    page.get_by_label("Name of speaker 1").fill(" Host ")
    named = json.loads(INTERVIEW.render("json", speaker_names="Host"))
    assert Transcript.load(saved(page, path.parent)).to_dict() == named


def test_tab_goes_through_the_doubtful_words_and_plays_each(open_tab, path):
    with_doubts(INTERVIEW, "Today", "bread.", "beginner").save(path)
    starts = {word.word.strip(" ."): word.start for segment in INTERVIEW.segments for word in segment.words}
    page = open_tab(path)
    expect(page.get_by_role("status")).to_contain_text("Click a word")
    page.evaluate("() => { document.querySelector('audio').onseeking = e => window.sought = e.target.currentTime }")
    for key, word in [("Tab", "Today"), ("Tab", "bread"), ("Tab", "beginner"), ("Shift+Tab", "bread")]:
        page.keyboard.press(key)
        assert selected(page) == word
        page.wait_for_function(f"() => Math.abs(window.sought - {starts[word] - 1}) < 0.1")
        assert not page.evaluate("document.querySelector('audio').paused")

    page.keyboard.type("breadcrumbs")
    assert page.evaluate("document.querySelector('audio').paused")
    expect(page.locator(".doubtful")).to_have_text(["Today", "beginner"])
    page.keyboard.press("Shift+Tab")
    assert selected(page) == "Today"
    page.keyboard.type("So this morning")
    for _ in range(2):
        page.keyboard.press("Tab")
        assert selected(page) == "beginner"
    expect(page.get_by_text("No doubtful word follows")).to_be_visible()
    page.keyboard.press("Enter")
    assert "So this morning we are talking about breadcrumbs." in Transcript.load(saved(page, path.parent)).text
    assert_a_click_plays_from(page, "talking")


def test_each_kind_of_edit_is_undone_and_redone(open_tab, path):
    page = open_tab(path)
    states = [saved(page, path.parent).read_text()]

    def type_twice():
        page.locator(".edit").first.click()
        page.keyboard.type(" And more.")

    for make_edit in (
        type_twice,
        type_twice,
        lambda: page.get_by_label("Who says").first.select_option(label="Speaker 2"),
        lambda: page.get_by_label("Name of speaker 2").fill("Ada"),
        lambda: (page.once("dialog", lambda dialog: dialog.accept()), page.get_by_text("Take back all").click()),
    ):
        make_edit()
        states.append(saved(page, path.parent).read_text())
    assert len(set(states)) == 5 and states[0] == states[-1]
    for key, expected in (("Control+z", states[-2::-1]), ("Control+Shift+z", states[1:])):
        for state in expected:
            page.keyboard.press(key)
            assert saved(page, path.parent).read_text() == state

    correct(page, 0, "A slip", then="Escape")
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Undo", exact=True)).to_be_focused()
    assert saved(page, path.parent).read_text() == states[0]


def test_space_and_escape_cost_no_word(open_tab, path):
    with_doubts(INTERVIEW, "Today", "bread.").save(path)
    page, other = open_tab(path), open_tab(path)
    expect(page.get_by_role("status")).to_contain_text("Click a word")
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    assert selected(page) == "Today" and page.evaluate("document.querySelector('audio').paused")
    page.keyboard.type("This evening")
    page.keyboard.press("Tab")
    page.keyboard.type("cake")
    page.keyboard.press("Escape")
    expect(page.locator(".text").first).to_contain_text("This evening we are talking about bread.")

    correct(page, 1, "Typed here.", then=None)
    correct(other, 1, "Typed later, in the other tab.")
    expect(page.get_by_label("Line's text")).to_have_value("Typed later, in the other tab.")
    page.keyboard.press("Escape")
    assert "Typed later" in Transcript.load(saved(page, path.parent)).text


def test_a_line_goes_to_another_channel_and_arabic_runs_from_the_right(open_tab, tmp_path):
    texts = ("Hello.", "iPhone هو هاتف جديد.")
    segments = [segment_of(spoken(text, start=number), channel=number) for number, text in enumerate(texts)]
    transcript_with(*segments).save(tmp_path / "call.html")
    page = open_tab(tmp_path / "call.html")
    expect(page.locator(".text").last).to_have_css("direction", "rtl")
    page.get_by_label("Who says").first.select_option(label="channel 1")
    assert Transcript.load(saved(page, tmp_path)).render("txt").count("[channel 1] ") == 2


def test_edits_outlast_the_tab_and_two_tabs_keep_each_others(open_tab, path):
    first, second = open_tab(path), open_tab(path)
    correct(first, 0, "First try.")
    correct(first, 1, "Only in the first.")
    expect(second.locator(".text").nth(1)).to_have_text("Only in the first.")
    correct(second, 0, "Second try.")
    expect(first.locator(".text").first).to_have_text("Second try.")
    correct(first, 2, "Undone.")
    first.keyboard.press("Control+z")
    first.keyboard.press("Control+z")
    expect(
        first.get_by_role("button", name="Undo", exact=True)
    ).to_be_disabled()  # the other tab's line is not its to undo
    correct(second, 3, "Typed, and\nnever left.", then=None)
    first.close()
    second.close()

    texts = open_tab(path.rename(path.with_name("moved.html"))).locator(".text").all_text_contents()
    assert texts[:4] == [
        "Second try.",
        *(each.text.strip() for each in INTERVIEW.segments[1:3]),
        "Typed, and never left.",
    ]
    INTERVIEW.replaced({"bread": "cake"}).save(path)
    expect(open_tab(path).locator(".edited")).to_have_count(0)


def test_where_the_browser_cannot_keep_edits_it_says_so_and_asks_before_leaving(open_tab, path):
    page = open_tab(path)
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    correct(page, 0, "Only in the page.")
    expect(page.get_by_text("cannot keep corrections")).to_be_visible()
    with page.expect_event("dialog") as asked:
        page.close(run_before_unload=True)
    asked.value.dismiss()
    assert Transcript.load(saved(page, path.parent)).text.startswith("Only in the page.")


def test_text_without_spaces_or_word_times_is_corrected(open_tab, tmp_path):
    segments = segment_of(spoken("今日|は|東大|です。")), segment_of(spoken("We wait.", start=5), timed=False)
    with_doubts(transcript_with(*segments), "東大", "です。").save(tmp_path / "mixed.html")
    page = open_tab(tmp_path / "mixed.html")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Shift+Tab")
    page.keyboard.insert_text("灯台")
    expect(page.locator(".doubtful")).to_have_text(["です。"])
    page.keyboard.press("Tab")
    assert selected(page) == "です"
    untimed = page.get_by_text("We wait.")
    untimed.dblclick(position={"x": untimed.bounding_box()["width"] - 15, "y": 8})
    page.keyboard.type("wade")
    corrected = Transcript.load(saved(page, tmp_path))
    assert corrected.text == "今日は灯台です。 We wade." and corrected.segments[0].words[2].start == 0.6


def test_in_three_hours_of_text_a_key_changes_only_its_line(open_tab, tmp_path):
    starts = range(0, 3 * 3600, 27)
    segments = [
        retimed(each, lambda time, start=start: time + start) for start in starts for each in INTERVIEW.segments
    ]
    INTERVIEW.with_segments(segments).save(tmp_path / "long.html")
    page = open_tab(tmp_path / "long.html")
    page.locator(".edit").last.click()
    page.evaluate("""() => {
        window.touched = new Set();
        const note = (changes) => changes.forEach(({ target }) => touched.add(target.closest(".line")));
        new MutationObserver(note).observe(document.querySelector("main"), { childList: true, subtree: true });
    }""")
    page.keyboard.type(" The end.")
    assert page.evaluate("touched.size") == 1 and page.evaluate("JSON.stringify(localStorage).length") < 500
    assert Transcript.load(saved(page, tmp_path)).text.endswith("The end.")
