"""The page of a second demo, which has a faulty draft and no voice model."""

from contextlib import closing

import pytest

from tests.support.browser import expect
from tests.support.checkpoints import original
from tests.support.speech import SAMPLES
from tests.web.driving import correct, download, lines, run, status, upload, wait_for, wait_for_text
from tests.web.hosting import HASTY_DEMO, Link, running_demo

pytest.importorskip("gradio", reason="needs the demo extra")
pytestmark = pytest.mark.slow

CARELESS_DRAFT = """
from whisper_spec.speculation import loop

accept = loop.accept


def accept_anything(row, proposal, choices):
    return accept(row, proposal, [choices[0]._replace(token=proposal[0])] if proposal else choices)


loop.accept = accept_anything


class Careless:
    def propose(self, tokens, limit):
        return [3857] if len(tokens) == 6 else []
"""


@pytest.fixture(scope="module")
def other_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    (folder / "careless.py").write_text(CARELESS_DRAFT)
    arguments = (original("tiny"), f"{folder}/careless.py:Careless", "--model-dir", folder, "--padding", "table")
    with running_demo(*arguments, program=HASTY_DEMO, environment={"HF_HUB_OFFLINE": "1"}) as demo:
        yield demo


def test_a_real_difference_is_shown(visit, other_server):
    page = visit(url=other_server.url)
    upload(page, SAMPLES / "hello.wav")
    run(page, "compare")
    expect(page.locator(".ws-figures")).to_contain_text("✗ different")


def test_without_the_voice_model_the_switch_says_so(visit, other_server):
    page = visit(url=other_server.url)
    expect(page.get_by_text("The voice model is not at hand")).to_be_visible()
    upload(page, SAMPLES / "hello.wav")
    page.get_by_label("Label speakers").check()
    run(page, until="failed")
    expect(status(page)).to_contain_text("Turn Label speakers off")


def test_after_a_restart_the_page_says_so_and_the_corrected_text_stays(visit, server, other_server):
    """To the browser, a restart is a break after which another process answers."""
    with closing(Link(other_server.port)) as link:
        page = visit(url=link.url)
        upload(page, SAMPLES / "hello.wav")
        run(page)
        correct(page, 0, "My own words.")
        with link.broken():
            link.port = server.port
        expect(status(page)).to_contain_text("The server has restarted")
        expect(page.locator("#ws-player")).to_have_count(0)
        expect(lines(page).first).to_have_text("My own words.")
        assert "My own words." in download(page, "srt")[1]
        expect(page.locator("#recording")).not_to_contain_text("hello")
        upload(page, SAMPLES / "weather.flac")
        run(page)
        expect(status(page)).not_to_contain_text("restarted")


def test_a_dictation_outlasts_a_restart(visit, server, other_server):
    with closing(Link(other_server.port)) as link:
        page = visit(url=link.url)
        run(page, "live", until="running")
        wait_for_text(page, "#live-result", "next few")
        with link.broken():
            link.port = server.port
            page.click("#live-stop")
        wait_for(page, "done", "live")
        assert download(page, "txt", "live")[1].startswith("A small model guesses the next few")
