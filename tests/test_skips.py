import subprocess
import sys

import pytest

from tests.support.speech import ROOT

SKIPS = {
    "test_gpu.py": "def test_it():\n    pytest.skip('needs a CUDA device')",
    "test_browser.py": "def test_it():\n    pytest.skip('needs chromium on PATH')",
    "test_module.py": "pytest.importorskip('a_module_that_is_missing')",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "unexpected"), [(["test_gpu.py"], []), (SKIPS, ["test_browser.py", "test_module.py"])]
)
def test_only_a_skip_that_is_not_expected_fails_the_run(tmp_path, names, unexpected):
    for name in names:
        (tmp_path / name).write_text(f"import pytest\n{SKIPS[name]}\n")
    plugins = ["--disable-plugin-autoload", "-p", "xdist", "-p", "tests.support.skips"]
    command = [sys.executable, "-m", "pytest", *plugins, "-n", "1", "--strict-skips", tmp_path]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    named = [line.split()[2].partition(":")[0] for line in run.stdout.splitlines() if line.startswith("UNEXPECTED")]
    assert (run.returncode, sorted(named)) == (1 if unexpected else 0, unexpected)
