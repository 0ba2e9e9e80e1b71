"""Dask workers: the same answers, and survival when they die."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading

import psutil
import pytest
from optuna.trial import TrialState

import mcvopt
from mcvopt.denoisers.pca import PCA
from mcvopt.search.problem import Problem
from mcvopt.simulate import simulate

distributed = pytest.importorskip("distributed")


@pytest.fixture
def client():
    """One worker, in a thread of this process."""
    options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, processes=False, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_one_worker_decides_as_one_process_and_gets_the_counts_once(tiny, client, monkeypatch):
    copies = []

    def arrive(problem, state):
        copies.append(problem)
        vars(problem).update(state)

    monkeypatch.setattr(Problem, "__setstate__", arrive, raising=False)
    assert tiny.is_uninterrupted(tiny.tune(client=client))
    assert len(copies) == 1
    assert client.submit(abs, -1).result() == 1  # the client is still the caller's


def test_a_spare_worker_checks_a_blend_as_one_process_does(client):
    counts = simulate("atlas", n_cells=300, n_genes=400).counts
    options = {"methods": "diffusion,blend", "trials": 1, "splits": 1, "quiet": True}
    alone = mcvopt.tune(counts, **options)
    client.cluster.scale(2)
    client.wait_for_workers(2)
    assert alone.winner == "blend"
    assert mcvopt.tune(counts, client=client, **options).induced == pytest.approx(alone.induced)


def test_a_cluster_is_joined_by_address_and_may_get_its_workers_later(tiny, client):
    client.cluster.scale(0)
    client.cluster.sync(asyncio.wait_for, client.cluster, None)
    threading.Timer(1, client.cluster.scale, [1]).start()
    assert tiny.is_uninterrupted(tiny.tune(scheduler=client.scheduler.address))


def test_a_lost_scheduler_is_one_message_and_the_run_resumes(tiny, client, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "mcvopt.report.annotations.Annotator.trial_finished",
            lambda *_: client.cluster.close(),
        )
        with pytest.raises(mcvopt.MCVError, match="lost the Dask scheduler"):
            tiny.tune(tmp_path / "run.db", scheduler=client.scheduler.address)
    assert tiny.is_uninterrupted(tiny.tune(tmp_path / "run.db"))


def test_a_denoiser_that_cannot_travel_is_refused(tiny, client):
    (denoiser := PCA()).lock = threading.Lock()
    with pytest.raises(mcvopt.InputError, match="cannot be sent"):
        tiny.tune(client=client, methods=[denoiser])


def test_only_a_job_that_kills_two_workers_fails(tiny, tmp_path):
    class Fatal(PCA):
        def fit(self, data, params, path):
            (tmp_path / f"{params['transform']} {os.getpid()}").touch()
            first = len(list(tmp_path.glob("pearson *"))) == 1
            if params["transform"] == "log1p" or (params["transform"] == "pearson" and first):
                os.kill(os.getpid(), signal.SIGKILL)  # as the kernel does when memory runs out
            return super().fit(data, params, path)

    children = psutil.Process().children()
    result = tiny.tune(methods=[Fatal()], workers=2)
    states = {trial.params["transform"]: trial.state for trial in result.trials["pca"]}
    assert states.pop("log1p") == TrialState.FAIL
    assert states == dict.fromkeys(["sqrt", "pearson"], TrialState.COMPLETE)
    assert "died twice" in result.failures["pca"][0]
    assert len(list(tmp_path.glob("log1p *"))) == 2
    assert result.params == tiny.uninterrupted.methods["pca"].params
    assert psutil.Process().children() == children


PAUSE_AFTER_A_TRIAL = """
import time
from mcvopt.report.annotations import Annotator
Annotator.trial_finished = lambda *_: print(flush=True) or time.sleep(600)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_local_workers_stay_on_loopback_and_end_with_the_coordinator(tiny, tmp_path, number):
    process = tiny.start(tmp_path / "db", "--workers=2", "--quiet", prelude=PAUSE_AFTER_A_TRIAL)
    try:
        process.stdout.readline()
        workers = psutil.Process(process.pid).children()
        sockets = [s for p in (psutil.Process(process.pid), *workers) for s in p.net_connections()]
        opened = [file.path for worker in workers for file in worker.open_files()]
    finally:
        os.killpg(process.pid, number)
    _, errors = process.communicate(timeout=60)  # returns once the workers have closed stderr too
    assert len(workers) == 2
    assert {s.laddr.ip for s in sockets} == {"127.0.0.1"}
    assert not any(str(tmp_path) in path for path in opened)
    assert len(errors.splitlines()) == (number == signal.SIGINT)


def test_a_scheduler_that_is_not_there_is_reported(tiny, monkeypatch):
    monkeypatch.setattr("mcvopt.search.dask_workers.CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{deaf.getsockname()[1]}", "tpc://127.0.0.1"):
            with pytest.raises(mcvopt.InputError, match="cannot reach a Dask scheduler"):
                tiny.tune(scheduler=address)


def test_impossible_choices_are_refused_before_the_database_is_made(tiny, tmp_path, monkeypatch):
    db = tmp_path / "run.db"
    with pytest.raises(mcvopt.InputError, match="Give only one"):
        tiny.tune(db, workers=2, client=object())
    with pytest.raises(mcvopt.InputError, match=r"expected a distributed\.Client"):
        tiny.tune(db, client=object())
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(mcvopt.InputError, match=r"pip install 'mcvopt\[dask\]'"):
        tiny.tune(db, workers=2)
    assert not db.exists()


def test_one_process_does_not_import_dask():
    script = (
        "import sys, mcvopt, mcvopt.simulate as s\n"
        "mcvopt.tune(s.simulate(n_cells=99, n_genes=40).counts, methods='pca', trials=1)\n"
        "assert not {'dask', 'distributed', 'psycopg'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
