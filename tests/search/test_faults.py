"""Kills, interrupts and full disks: no finished trial is lost, and nothing is half written."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import suppress

import optuna
import pytest
from optuna.distributions import IntDistribution
from optuna.storages import InMemoryStorage

import mcvopt
from mcvopt.denoisers.diffusion import Diffusion
from mcvopt.denoisers.pca import PCA
from mcvopt.search.attributes import RESCORED
from mcvopt.search.method_search import MethodSearch

# Each of these signals the process's group at one moment, as a terminal or a scheduler does.
WHILE_STORING_A_TRIAL = """
from sqlalchemy import Engine, event
stored = []
@event.listens_for(Engine, "after_cursor_execute")
def count(connection, cursor, statement, *_):
    if statement.startswith("INSERT INTO trial_values"):
        stored.append(statement)
        if len(stored) == {nth}:
            os.killpg(0, {number})
"""
WHILE_WRITING = """
from mcvopt.search import refit
finish = refit.finish
refit.finish = lambda *args, **options: os.killpg(0, {number}) or finish(*args, **options)
"""


def n_trials(db):
    return sum(study.n_trials for study in optuna.get_all_study_summaries(f"sqlite:///{db}"))


def test_a_run_killed_again_and_again_ends_with_the_same_finished_trials(tiny, tmp_path):
    db, n_finished = tmp_path / "run.db", 0
    for nth in (3, 6, 6):  # in pca's search, in diffusion's, and in the selection
        process = tiny.start(db, prelude=WHILE_STORING_A_TRIAL.format(nth=nth, number=9))
        process.communicate()
        assert process.returncode == -signal.SIGKILL
        n_finished += nth - 1
        mcvopt.load_result(db)
        assert n_trials(db) == n_finished
    assert tiny.is_uninterrupted(tiny.tune(db))
    assert list(tmp_path.iterdir()) == [db]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_search_says_so_and_resumes(tiny, tmp_path, number):
    db = tmp_path / "run.db"
    process = tiny.start(db, "--quiet", prelude=WHILE_STORING_A_TRIAL.format(nth=3, number=number))
    _, errors = process.communicate()
    assert process.returncode == 128 + number
    assert errors.startswith("Stopped.") and len(errors.splitlines()) == 1
    assert list(tmp_path.iterdir()) == [db]
    assert n_trials(db) == 2
    assert tiny.is_uninterrupted(tiny.tune(db))


def test_a_signal_while_writing_leaves_the_earlier_output(tiny, tmp_path):
    db, out = tmp_path / "run.db", tmp_path / "out.h5ad"
    tiny.tune(db)
    shutil.copy(tiny.path, out)
    for number, status in [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 143)]:
        process = tiny.start(db, f"--out={out}", prelude=WHILE_WRITING.format(number=number))
        _, errors = process.communicate()
        assert process.returncode == status and "Traceback" not in errors
        assert out.read_bytes() == tiny.path.read_bytes()
    assert set(tmp_path.iterdir()) == {db, out}  # the second run cleared up after the first


STUBBORN_CODE = {
    "swallows it": "class A:\n  def __del__(self): stop(); time.sleep(9)\nA(); time.sleep(99)",
    "changes it": "try: stop(); time.sleep(9)\nexcept KeyboardInterrupt: raise SystemError",
    "stays in C": "threading.Timer(0.2, stop).start(); hashlib.pbkdf2_hmac('md5', b'', b'', 10**9)",
}


@pytest.mark.parametrize("code", STUBBORN_CODE.values(), ids=STUBBORN_CODE)
def test_code_that_resists_a_signal_is_stopped_quietly(code):
    script = (
        "import hashlib, os, threading, time\n"
        "from mcvopt.cli import interrupts\n"
        "interrupts.GRACE_SECONDS = 0.5\n"
        "stop = lambda: os.kill(os.getpid(), 15)\n"
        f"with interrupts.interruptible(): exec({code!r})"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (143, b"")


def test_an_interrupt_that_a_denoiser_turns_into_an_error_fails_no_trial(tiny):
    def compiled(counts, k=1):
        try:
            raise KeyboardInterrupt
        except KeyboardInterrupt as error:
            raise SystemError from error  # as numba does

    storage = InMemoryStorage()
    with pytest.raises(KeyboardInterrupt):
        tiny.tune(storage, methods=[mcvopt.as_denoiser(compiled, {"k": [1, 2]})])
    assert [study.n_trials for study in optuna.get_all_study_summaries(storage)] == [0]


def test_a_full_disk_is_one_message_and_the_run_resumes(tiny, tmp_path, monkeypatch):
    db, connect = tmp_path / "run.db", sqlite3.connect
    tiny.tune(db, trials=1)
    n_before = n_trials(db)

    def connect_to_a_full_disk(*args, **options):
        connection = connect(*args, **options)
        connection.execute("PRAGMA max_page_count = 1")  # the file cannot grow
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", connect_to_a_full_disk)
        patch.setattr("time.sleep", lambda _: None)  # between Optuna's attempts
        with pytest.raises(mcvopt.StorageError, match=r"disk is full\. Free some space"):
            tiny.tune(db)
    assert n_trials(db) >= n_before
    assert tiny.is_uninterrupted(tiny.tune(db))


def stopping_after_every_job(monkeypatch, tune):
    """The result of `tune`, started again after each job that it records."""
    record = MethodSearch.record

    def record_and_stop(*args):
        record(*args)
        raise KeyboardInterrupt

    monkeypatch.setattr(MethodSearch, "record", record_and_stop)
    for _ in range(60):
        with suppress(KeyboardInterrupt):
            return tune()
    pytest.fail("the search repeats a job for ever")


class NarrowPCA(PCA):
    space = PCA.space | {"n_components": IntDistribution(1, 3)}


class NarrowDiffusion(Diffusion):
    space = Diffusion.space | {"steps": IntDistribution(0, 1)}


def test_resuming_decides_the_same_when_paths_are_widened(tiny, tmp_path, monkeypatch):
    options = {"methods": [NarrowPCA(), NarrowDiffusion()], "trials": 10}
    at_once = tiny.tune(storage := InMemoryStorage(), **options)
    assert at_once.methods["pca"].params["n_components"] > 3
    assert any(RESCORED in study.user_attrs for study in storage.get_all_studies())
    resumed = stopping_after_every_job(monkeypatch, lambda: tiny.tune(tmp_path / "db", **options))
    assert tiny.outcome(resumed) == tiny.outcome(at_once)


def test_the_failures_of_a_repaired_method_never_count_against_it(tiny, monkeypatch):
    class Broken(Diffusion):
        def fit(self, data, params, path):
            raise MemoryError

    storage = InMemoryStorage()
    with pytest.raises(mcvopt.DenoiserError, match="ran out of memory"):
        tiny.tune(storage, methods=[Broken()], trials=3)
    result = stopping_after_every_job(
        monkeypatch, lambda: tiny.tune(storage, methods="diffusion", trials=3)
    )
    repaired, expected = result.trials["diffusion"][3:], tiny.uninterrupted.trials["diffusion"][:3]
    assert [trial.params for trial in repaired] == [trial.params for trial in expected]
