import io

import pytest

from tests.support.media import write_media
from tests.support.speech import sample
from tests.web.hosting import HASTY_DEMO, running_demo


@pytest.fixture(scope="session")
def server():
    with running_demo("base", "tiny", "--offer-draft", "base", "--threads", "1", program=HASTY_DEMO) as process:
        yield process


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
    """Half an hour, so that a run is still going whenever a test looks. Its frames have no header before them, so the
    browser agrees on its length and asks for no copy."""
    bare = {"write_xing": "0", "id3v2_version": "0"}
    tracks = [[(0, sample("lighthouse.mp3"))]]
    part = write_media(io.BytesIO(), tracks, "libmp3lame", container="mp3", muxing=bare, encoding={"b": "32k"})
    path = tmp_path_factory.mktemp("long") / "long.mp3"
    path.write_bytes(part.getvalue() * 42)
    return path
