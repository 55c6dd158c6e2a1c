"""The HTML report, in a real browser."""

import re

import pytest

from tests.support.browser import PHONE, THEMES, assert_fits_the_width, chromium, expect
from tests.support.speech import SAMPLES
from whisper_spec.evaluation.plots import STAGE_COLOURS


@pytest.mark.slow
def test_the_report_names_a_truncated_file_and_is_readable_on_a_phone(cli, tmp_path, no_warm_up):
    whole = (SAMPLES / "hello.wav").read_bytes()
    (tmp_path / "cut.wav").write_bytes(whole[: len(whole) * 2 // 3])
    report = tmp_path / "report.html"
    flags = ["--model", "base", "--draft", "tiny", "--draft-length", "2,auto", "--threads", 1, "--device", "cpu"]
    assert cli("eval", tmp_path, *flags, "--html", report)[0] == 0
    assert f'background: {STAGE_COLOURS["draft"]}"></span>' in report.read_text(encoding="utf-8")

    with chromium() as browser:
        for theme in THEMES:
            page = browser.new_page(viewport=PHONE, color_scheme=theme)
            page.goto(report.as_uri())
            expect(page.locator(".note", has_text="truncated")).to_contain_text("cut.wav")
            expect(page.locator("body")).to_contain_text("1 thread, 1 file,")
            expect(page.locator("body")).to_contain_text("draft_lengths 2, auto")
            expect(page.locator("body")).not_to_contain_text(re.compile(r"None|True|False"))
            expect(page.locator("table").first).to_contain_text("draft's encoder")
            assert_fits_the_width(page)
            boxes = [label.bounding_box() for label in page.locator("svg text").all()]
            assert min(box["height"] for box in boxes) >= 12
            assert all(0 <= box["x"] <= PHONE["width"] - box["width"] for box in boxes)
            assert page.locator("table").first.bounding_box()["width"] <= PHONE["width"]
