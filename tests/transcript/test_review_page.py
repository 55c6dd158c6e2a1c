"""-f html, in a real browser."""

import shutil
from dataclasses import replace

import pytest

from tests.support.browser import PHONE, THEMES, assert_fits_the_width, chromium, expect
from tests.support.speech import ROOT, SAMPLES
from tests.support.transcripts import segment_of, spoken, transcript_with
from whisper_spec import Transcript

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
    expect(page.locator("h2")).to_have_text(["Host", "Guest"] * 3)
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
    expect(page.get_by_role("status")).to_contain_text("Choose it below")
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
        expect(page.locator("h1, h2, main span:first-of-type")).to_have_text([markup] * 3)
        expect(page.locator("img")).to_have_count(0)
        expect(page.locator(".doubtful")).to_have_text(["unsure"])
        assert_fits_the_width(page)
    page.emulate_media(media="print")
    expect(page.locator("#player")).to_be_hidden()
    expect(page.locator(".doubtful")).to_have_css("text-decoration-style", "dotted")
