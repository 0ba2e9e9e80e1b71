"""Runs on a real PostgreSQL server, which these tests start on loopback and throw away."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import optuna
import pytest

import mcvopt
from mcvopt.search.storage import open_storage

psycopg = pytest.importorskip("psycopg")

SECRET = "s3cret"
PASSWORD = f"{SECRET}@/%{{}}é"


@pytest.fixture(scope="module")
def server():
    """The URL of a server, without a database."""
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    if not initdb:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.getuid() == 0 else None  # PostgreSQL refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, check=True, cwd=folder, user=user, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD, encoding="utf-8")
        for path in (folder, Path(folder, "password")) if user else ():
            shutil.chown(path, user)
        run("initdb", "-Ume", "--pwfile=password", "-Ascram-sha-256", "-EUTF8", "--no-locale", "-N")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            yield f"postgresql://me:{quote(PASSWORD, safe='')}@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def execute(url, statement):
    with psycopg.connect(url.replace("+psycopg", ""), autocommit=True) as connection:
        connection.execute(statement)


@pytest.fixture
def url(server):
    name = f"runs_{uuid.uuid4().hex}"
    execute(f"{server}/postgres", f"CREATE DATABASE {name}")
    return f"{server}/{name}".replace("postgresql", "postgresql+psycopg")


def disconnect_everyone(url):
    execute(
        url,
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid <> pg_backend_pid()",
    )


def test_a_run_resumes_from_the_command_line_and_never_shows_the_password(tiny, url, tmp_path):
    tiny.tune(url, trials=2)
    process = tiny.start(url, f"--out={tmp_path / 'out.h5ad'}")
    printed = "".join(process.communicate())
    assert process.returncode == 0, printed
    result = mcvopt.load_result(url)
    assert tiny.outcome(result) == tiny.outcome(tiny.uninterrupted)
    with open_storage(url) as storage:
        stored = [vars(study) for study in storage.get_all_studies()]
    assert SECRET not in f"{printed}{result.to_dict()}{result.trials}{stored}"
    assert SECRET.encode() not in (tmp_path / "out.h5ad").read_bytes()


def test_the_lock_names_its_holder_and_covers_one_run(tiny, url):
    with open_storage(url, write=True, run="mcvopt"):
        with pytest.raises(mcvopt.StorageError, match=f"in use by process {os.getpid()}") as raised:
            tiny.tune(url)
        assert SECRET not in str(raised.value)
        tiny.tune(url, name="another", trials=1)
    tiny.tune(url, trials=1)


def test_runs_that_start_together_create_the_tables_once(url):
    def start(name):
        with open_storage(url, write=True, run=name) as storage:
            return optuna.create_study(storage=storage, study_name=name).study_name

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(start, "abc")) == list("abc")


def test_a_coordinator_that_is_cut_off_writes_again_only_with_the_lock(url, monkeypatch):
    monkeypatch.setattr("random.random", lambda: 0)  # Optuna's wait between attempts
    trial = optuna.trial.create_trial(value=1)
    with open_storage(url, write=True) as storage:
        study = optuna.create_study(storage=storage)
        disconnect_everyone(url)
        study.add_trial(trial)
        disconnect_everyone(url)
        with open_storage(url, write=True), pytest.raises(mcvopt.StorageError, match="in use"):
            study.add_trial(trial)
        assert len(study.trials) == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (SECRET, f"{SECRET}x", "password authentication failed"),
        ("/runs_", "/typo_", "does not exist"),
        ("/runs_", f"/typo?password={SECRET}&x=", "invalid connection option"),
    ],
)
def test_a_refused_connection_is_explained_without_the_password(tiny, url, old, new, message):
    with pytest.raises(mcvopt.StorageError, match=message) as raised:
        tiny.tune(url.replace(old, new))
    assert SECRET not in str(raised.value)


def test_empty_and_foreign_databases_are_refused(tiny, url):
    with pytest.raises(mcvopt.StorageError, match="is empty"):
        mcvopt.load_result(url)
    execute(url, "CREATE TABLE trials (patient int)")
    with pytest.raises(mcvopt.StorageError, match="not Optuna's"):
        tiny.tune(url)
