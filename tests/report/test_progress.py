"""What a run prints on stderr."""

import io
import re
import subprocess
import sys

import mcvopt
from mcvopt.report import progress, terminal


def test_a_file_gets_plain_lines_for_each_stage(sample, result):
    lines = sample.progress.splitlines()
    assert "\x1b" not in sample.progress
    stages = dict.fromkeys(line.partition(":")[0] for line in lines)
    assert list(stages) == ["pca", "diffusion", "selection", "refit", "output"]
    assert f"diffusion: 6 trials, best gain {result.methods['diffusion'].search_gain:.1f}" in lines
    assert lines[-1] == "output: 100 of 100 genes"


def test_the_time_left_follows_the_pace_of_the_trials(small_counts, monkeypatch, capsys):
    class TenSecondsATrial(progress.Progress):
        now = 0

        def trial_finished(self, search):
            TenSecondsATrial.now += 10
            super().trial_finished(search)

        @classmethod
        def monotonic(cls):
            return cls.now

    monkeypatch.setattr("mcvopt.report.live.Progress", TenSecondsATrial)
    for module in (progress, terminal):
        monkeypatch.setattr(module, "time", TenSecondsATrial)
    mcvopt.tune(small_counts, methods="diffusion", trials=4, splits=1)
    assert re.findall(r"about (\d+) s left", capsys.readouterr().err) == ["30", "20", "10"]


def test_a_terminal_gets_bars_in_which_names_stay_text(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with terminal.open_display(quiet=False) as display:
        display.show("[/bold]", 1, 2, "best gain 5.0")
    assert all(part in screen.getvalue() for part in ("\x1b[", "[/bold]", "best gain 5.0"))


def test_a_quiet_run_prints_nothing_and_loads_no_plotting(sample, tmp_path):
    script = (
        "import sys; from mcvopt.cli import app\n"
        "app(sys.argv[1:], standalone_mode=False)\n"
        "assert not {'plotly', 'optuna_dashboard', 'jinja2', 'rich.progress'} & set(sys.modules)"
    )
    options = ["--methods", "pca", "--trials", "2", "--splits", "1", "--out", "out.csv", "--quiet"]
    command = [sys.executable, "-c", script, "tune", sample.counts, *options]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
