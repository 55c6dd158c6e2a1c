"""URLs in place of files. They all name a server of the test's own, which must hear nothing."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import httpx
import psutil
import pytest

pytest.importorskip("gradio", reason="needs the demo extra")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo(server):
    with httpx.Client(base_url=server.url, timeout=60) as client:
        yield client


@pytest.fixture
def url():
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def handle(self):
            heard.append(self.rfile.readline())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/talk.wav"
        server.shutdown()
    assert heard == []


def as_file(path, **fields):
    return {"path": path, "meta": {"_type": "gradio.FileData"}, **fields}


def answers(demo, file, every_input=False):
    """Sends it to each event that takes a file, the page's and the API's, and yields how each ends."""
    config = demo.get("config").json()
    components = {component["id"]: component for component in config["components"]}
    for event in config["dependencies"]:
        inputs = [components[number] for number in event["inputs"]]
        takes_file = [every_input or component["type"] in ("file", "audio") for component in inputs]
        if not event["backend_fn"] or not any(takes_file):
            continue
        data = [file if takes else each["props"].get("value") for each, takes in zip(inputs, takes_file, strict=True)]
        session = {"session_hash": f"session{event['id']}"}
        demo.post("gradio_api/queue/join", json={"fn_index": event["id"], "data": data, **session}).raise_for_status()
        with demo.stream("GET", "gradio_api/queue/data", params=session) as stream:
            messages = [json.loads(line.removeprefix("data:")) for line in stream.iter_lines() if line]
        (last,) = (message for message in messages if message["msg"] == "process_completed")
        yield event["api_name"], str(last["output"].get("error"))


def test_every_event_refuses_a_url(demo, url):
    errors = dict(answers(demo, as_file(url), every_input=True))
    assert {"transcribe", "compare"} < set(errors)
    assert {name: error for name, error in errors.items() if "no URLs" not in error} == {}


def test_a_url_that_is_marked_as_a_stream_is_not_opened(demo, url):
    errors = dict(answers(demo, as_file(url, is_stream=True)))
    assert "talk.wav" in errors["transcribe"]


def test_an_uploaded_playlist_is_not_followed(demo, url):
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\n{url}\n#EXT-X-ENDLIST\n"
    (path,) = demo.post("gradio_api/upload", files={"files": ("list.m3u8", playlist)}).json()
    errors = dict(answers(demo, as_file(path, url=url)))
    assert "list.m3u8" in errors["transcribe"]


@pytest.mark.parametrize(
    ("method", "route", "status"),
    [("GET", "file=", 403), ("HEAD", "file=", 403), ("GET", "file/", 403), ("GET", "proxy=", 400)],
)
def test_no_route_relays_a_url(demo, url, method, route, status):
    assert demo.request(method, f"gradio_api/{route}{url}").status_code == status


def test_there_is_no_history_of_runs_that_could_be_sent_to_a_bucket(demo):
    assert demo.get("gradio_api/runs").status_code == 404


def test_gradio_starts_no_workers_that_would_relay_urls(server):
    assert psutil.Process(server.pid).children() == []
