import re

import pytest

from apps.option_tables import PAGE, with_current_tables
from tests.support.speech import ROOT
from whisper_spec import options

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_option_tables_are_those_of_the_code():
    page = PAGE.read_text(encoding="utf-8")
    assert page == with_current_tables(page), "Run python -m apps.option_tables"
    groups = {group.__name__ for group in options._Options.__subclasses__()}
    assert set(re.findall(r"<!-- (\w+Options) -->", page)) == groups


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(re.findall(r"docs/\w+\.md", prose(PAGES[0])))
