import av
import pytest

from tests.support.speech import SAMPLES
from tests.web.hosting import HASTY_DEMO, Link, running_demo


@pytest.fixture(scope="session")
def server():
    with running_demo("base", "tiny", "--offer-draft", "base", "--threads", "1", program=HASTY_DEMO) as process:
        yield process


@pytest.fixture
def link(server):
    link = Link(server.port)
    yield link
    link.close()


@pytest.fixture(scope="module")
def browser():
    """Not for the session: Playwright keeps an event loop running in this thread, so no other test could run one."""
    from tests.support.browser import chromium

    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def _tab(browser):
    """A tab that has loaded the page once loads it again in half the time."""
    from tests.web.driving import new_tab

    return new_tab(browser.new_context())


@pytest.fixture
def theme():
    return "light"


@pytest.fixture
def visit(request, browser, _tab, theme):
    """Opens the page as one more visitor. A test's first has the shared tab, unless it needs a browser of its own."""
    from tests.web.driving import forget_visit, new_tab, wait_for

    pages = []

    def open_one(url=None, viewport=None, permissions=("microphone",), is_alone=False):
        page = new_tab(browser.new_context()) if is_alone or _tab in pages else _tab
        pages.append(page)
        page.context.grant_permissions(permissions)
        page.emulate_media(color_scheme=theme)
        page.set_viewport_size(viewport or {"width": 1280, "height": 720})
        page.goto(url or request.getfixturevalue("server").url)
        wait_for(page, "empty")
        assert page.locator("body.dark").count() == (theme == "dark")
        return page

    yield open_one
    for page in pages:
        if page is _tab:
            forget_visit(page)
        else:
            page.context.close()


@pytest.fixture
def page(visit):
    return visit()


@pytest.fixture(scope="session")
def long_file(tmp_path_factory):
    """Half an hour, so that a run is still going whenever a test looks. It has one header, so the browser agrees on
    its length and asks for no copy."""
    path = tmp_path_factory.mktemp("long") / "long.mp3"
    with av.open(SAMPLES / "lighthouse.mp3") as part, av.open(path, "w") as whole:
        stream = whole.add_stream_from_template(part.streams.audio[0])
        frames = [packet for packet in part.demux(audio=0) if packet.size]
        for number, frame in enumerate(frames * 42):
            packet = av.Packet(bytes(frame))
            packet.stream, packet.time_base = stream, frames[0].time_base
            packet.pts = packet.dts = number * frames[0].duration
            whole.mux(packet)
    return path
