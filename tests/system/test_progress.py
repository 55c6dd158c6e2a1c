import threading

from whisper_spec.system import progress as progress_module
from whisper_spec.system.progress import Progress


def test_a_log_gets_a_line_at_each_end_of_a_stage_and_none_for_each_step(capsys):
    with Progress() as progress:
        for stage in ("Labelling", "Training"):
            for step in range(501):
                progress.advance(stage, step, 500)
    lines = capsys.readouterr().err.splitlines()
    assert lines == ["Labelling: 0%.", "Labelling: 100%.", "Training: 0%.", "Training: 100%."]


def test_a_log_gets_lines_with_the_time_left_while_one_long_step_runs(monkeypatch):
    now, logged = [0.0], threading.Event()
    expected = "Evaluating: 100 of 400 files, about 0:04:30 left."
    monkeypatch.setattr(progress_module, "_LOG_EVERY_SECONDS", 0.001)
    monkeypatch.setattr(progress_module, "monotonic", lambda: now[0])
    monkeypatch.setattr(Progress, "say", lambda _, line: line == expected and logged.set())
    with Progress() as progress:
        progress.advance("Evaluating", 100, 400, "100 of 400 files")
        now[0] = 90.0
        assert logged.wait(60)


def test_a_terminal_gets_a_bar_and_what_is_said_beside_it(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with Progress(logs=False) as progress:
        progress.advance("[b]talk.mp3", 1, 4)
        progress.report_error(ValueError("bad [file]"))
    shown = capsys.readouterr().err
    assert "[b]talk.mp3" in shown and "25%" in shown and "error: bad [file]" in shown and progress.n_errors == 1


def test_a_program_with_no_standard_error_runs_and_prints_nothing(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr", None)
    with Progress() as progress:
        progress.advance("Labelling", 1, 1)
    assert capsys.readouterr().out == ""
