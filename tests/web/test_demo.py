"""The real page, in a real browser, with a real model."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile
import srt

from tests.support.moonshine import moonshine_folder
from tests.support.speech import RATE, ROOT, SAMPLES, sample, sample_text, wer

gradio_client = pytest.importorskip("gradio_client", reason="needs the demo extra")
playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
expect = playwright.expect
expect.set_options(timeout=90_000)


@contextmanager
def running_demo(model, draft):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = ["--port", str(port), "--model", model, "--draft", draft, "--max-upload-mb", "20", "--device", "cpu"]
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONPATH": str(ROOT)}
    with subprocess.Popen(
        [sys.executable, ROOT / "apps/demo.py", *flags], stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        try:
            assert any(f"127.0.0.1:{port}" in line for line in process.stdout)
            process.url = f"http://127.0.0.1:{port}/"
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server():
    with running_demo("base", "tiny") as process:
        yield process


@pytest.fixture
def page(server):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking", "--disable-quic"]
        )
        page = browser.new_page()
        page.route(lambda url: url.startswith("http") and not url.startswith(server.url), lambda route: route.abort())
        page.goto(server.url)
        yield page
        browser.close()


def upload(page, path):
    if (clear := page.locator("#recording").get_by_label("Clear")).count():
        clear.click()
        expect(page.locator("#ws-player")).to_have_count(0)
    page.locator("#recording input[type=file]").set_input_files(path)


@pytest.mark.slow
def test_upload_read_download_compare_and_survive_bad_files(page, tmp_path):
    upload(page, SAMPLES / "lighthouse.mp3")
    expect(page.locator("#ws-player")).to_be_attached()
    page.click("#transcribe")
    expect(page.locator("#status")).to_contain_text("42.2 s of audio")
    assert wer(sample_text("lighthouse.mp3"), " ".join(page.locator(".ws-segments span").all_inner_texts())) < 0.06

    last = page.locator(".ws-segments button").last
    last.click()
    page.wait_for_function(f"document.getElementById('ws-player').currentTime >= {last.get_attribute('data-start')}")
    with page.expect_download() as download:
        page.click("#downloads a[download$='.srt']")
    cues = list(srt.parse(download.value.path().read_text(encoding="utf-8")))
    assert wer(sample_text("lighthouse.mp3"), " ".join(cue.content for cue in cues)) < 0.06

    page.get_by_role("tab", name="Compare").click()
    page.click("#compare")
    expect(page.locator("#comparison")).to_contain_text("✓ identical")
    assert page.locator(".ws-tokens .ws-drafted").count() > 1 and page.locator(".ws-tokens .ws-corrected").count() > 1

    page.get_by_role("tab", name="Transcribe").click()
    (tmp_path / "broken.mp3").write_text("not a song")
    upload(page, tmp_path / "broken.mp3")
    expect(page.locator("#ws-player[src*=broken]")).to_be_attached()
    page.click("#transcribe")
    expect(page.locator(".toast-body.error")).to_contain_text("broken.mp3: it is not audio")

    (tmp_path / "huge.wav").write_bytes(bytes(21 * 2**20))
    upload(page, tmp_path / "huge.wav")
    expect(page.get_by_text("exceed").first).to_be_visible()

    page.get_by_role("button", name="hello.wav").click()
    expect(page.locator("#ws-player[src*=hello]")).to_be_attached()
    page.click("#transcribe")
    expect(page.locator(".ws-segments")).to_contain_text("small model")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_stop_stops_the_work(server, page, tmp_path):
    def cpu_seconds():
        with open(f"/proc/{server.pid}/stat") as stat:  # noqa: PTH123
            return int(stat.read().rsplit(")")[-1].split()[11]) / os.sysconf("SC_CLK_TCK")

    soundfile.write(tmp_path / "long.wav", np.tile(sample("lighthouse.mp3"), 14), RATE)
    upload(page, tmp_path / "long.wav")
    expect(page.locator("#ws-player")).to_be_attached()
    page.click("#transcribe")
    expect(page.locator(".ws-segments")).to_contain_text("narrow road")
    page.click("#stop")
    expect(page.locator("#status")).to_contain_text("Stopped")
    time.sleep(2)
    before = cpu_seconds()
    time.sleep(2)
    assert cpu_seconds() - before < 0.7
    expect(page.locator("#downloads a")).to_have_count(0)


@pytest.mark.slow
def test_two_visitors_at_once_each_get_their_own_text(server):
    names = ("hello.wav", "weather.flac")
    clients = [gradio_client.Client(server.url, verbose=False, analytics_enabled=False) for _ in names]
    jobs = [
        client.submit(gradio_client.handle_file(SAMPLES / name), api_name="/transcribe")
        for client, name in zip(clients, names, strict=True)
    ]
    for job, name in zip(jobs, names, strict=True):
        assert wer(sample_text(name), job.result(timeout=90)[-1]) < 0.1


@pytest.mark.slow
def test_the_demo_transcribes_and_compares_with_a_moonshine_checkpoint(tmp_path):
    target, draft = moonshine_folder(tmp_path / "target"), moonshine_folder(tmp_path / "draft", noise=0.03)
    with running_demo(target, draft) as demo:
        client = gradio_client.Client(demo.url, verbose=False, analytics_enabled=False)
        clip = gradio_client.handle_file(SAMPLES / "hello.wav")
        *_, files, text = client.predict(clip, api_name="/transcribe")
        assert len(files) == 5 and text.startswith("w")
        assert "✓ identical" in client.predict(clip, api_name="/compare")


def test_text_and_names_stay_text():
    from whisper_spec import Segment
    from whisper_spec.web import views

    hostile = '"><img src=x onerror=alert(1)>'
    shown = views.segment_list([Segment(0, 0, 0, 1, hostile, [], 0, 0, 0, 0)]) + views.status(hostile)
    assert "<img" not in shown + views.progress(hostile, 0, None) + views.player(hostile)
