import json
import re

import pytest

from tests.support.speech import ROOT, SAMPLES


@pytest.mark.slow
def test_the_manuals_draft_is_accepted_and_changes_nothing(cli, tmp_path):
    page = (ROOT / "docs" / "drafts.md").read_text(encoding="utf-8")
    example = re.search(r"## Your own draft.*?```python\n(.*?)```", page, re.DOTALL)[1]
    (tmp_path / "mine.py").write_text(example)
    flags = ["--model", "base", "--draft", f"{tmp_path}/mine.py:Mine", "--device", "cpu", "--limit", "2"]
    status, _, _ = cli("eval", SAMPLES, *flags, "--json", tmp_path / "report.json")
    (run,) = json.loads((tmp_path / "report.json").read_bytes())["runs"]
    assert (status, run["identical"]) == (0, 2) and run["tokens_per_target_pass"] > 1.5
