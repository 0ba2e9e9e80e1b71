"""SQLite files: paths, locks, and databases that cannot be used."""

import os
import sqlite3
import sys
from contextlib import closing

import optuna
import pytest

import mcvopt
from mcvopt.search import sqlite
from mcvopt.search.storage import open_storage


@pytest.fixture(scope="module")
def finished_bytes(tiny, tmp_path_factory):
    path = tmp_path_factory.mktemp("finished") / "run.db"
    tiny.tune(path)
    return path.read_bytes()


@pytest.fixture
def db(finished_bytes, tmp_path):
    (tmp_path / "run.db").write_bytes(finished_bytes)
    return tmp_path / "run.db"


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


@pytest.mark.parametrize("name", ["a b.db", "a?mode=ro", "%20 5%.db", "{SCHEMA_VERSION}{", "é@#:"])
@pytest.mark.parametrize("prefix", ["", "sqlite:///"])
def test_a_path_means_itself_and_nothing_else_is_left(tmp_path, name, prefix):
    path = tmp_path / name / name
    path.parent.mkdir()
    with open_storage(f"{prefix}{path}", write=True) as storage:
        optuna.create_study(storage=storage, study_name="kept")
    assert list(tmp_path.glob("*/*")) == [path]
    with open_storage(path) as storage:
        assert optuna.get_all_study_names(storage) == ["kept"]


def test_stock_optuna_reads_the_file(db):
    assert len(optuna.get_all_study_names(f"sqlite:///{db}")) == 3


def test_a_second_coordinator_is_told_who_holds_the_lock_but_may_read(tiny, db):
    (link := db.with_name("link.db")).symlink_to(db)
    with open_storage(db, write=True):
        for path in (db, link):
            with pytest.raises(mcvopt.StorageError, match=f"in use by process {os.getpid()} on"):
                tiny.tune(path)
        assert tiny.is_uninterrupted(mcvopt.load_result(db))
    assert tiny.is_uninterrupted(tiny.tune(link))
    assert set(db.parent.iterdir()) == {db, link}


def overwrite_pages(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"\xff" * 16384)


def make_foreign(path):
    path.unlink()
    execute(path, "CREATE TABLE recipes (name)")


def changing(statement):
    return lambda path: execute(path, statement)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_text("cell,gene\n" * 99), "not a database"),
        (lambda path: os.truncate(path, path.stat().st_size // 2), "Restore it"),
        (overwrite_pages, "Restore it"),
        (make_foreign, "not Optuna's"),
        (changing("UPDATE trial_user_attributes SET value_json = '{'"), "damaged text"),
        (changing("UPDATE alembic_version SET version_num = 'v99'"), "updating optuna"),
        (
            changing("UPDATE study_user_attributes SET value_json='2' WHERE key='mcvopt:format'"),
            "format 2.*Upgrade mcvopt",
        ),
        (
            changing(
                "UPDATE study_user_attributes SET value_json = "
                "json_set(value_json, '$.identity.splits', 1000000000) WHERE key = 'mcvopt:run'"
            ),
            "impossible settings",
        ),
    ],
)
def test_an_unusable_database_is_refused_and_left_as_it_was(tiny, db, spoil, message):
    spoil(db)
    before = db.read_bytes()
    for use in (tiny.tune, mcvopt.load_result):
        with pytest.raises(mcvopt.StorageError, match=message):
            use(db)
    assert db.read_bytes() == before
    assert list(db.parent.iterdir()) == [db]


def test_a_mistyped_path_creates_nothing(tiny, tmp_path):
    with pytest.raises(mcvopt.StorageError, match="no database at"):
        mcvopt.load_result(tmp_path / "run.db")
    for path in (tmp_path, tmp_path / "missing" / "run.db"):
        with pytest.raises(mcvopt.StorageError, match="existing folder"):
            tiny.tune(path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "url",
    [
        "postgersql://me:s3cret@127.0.0.1/runs",
        "postgresql:/me:s3cret@127.0.0.1/runs",
        "postgresql//me:s3cret@127.0.0.1/runs",
        "me:s3cret@127.0.0.1/runs",
        "host=127.0.0.1 password=s3cret",
        "postgresql://me:a@s3cret@127.0.0.1/runs",
        "postgresql://me:s3cret/runs",
        "sqlite://s3cret.db",
    ],
)
def test_a_mistyped_url_is_refused_without_being_quoted(tiny, tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(mcvopt.StorageError, match="URL: expected") as raised:
        tiny.tune(url)
    assert "s3cret" not in str(raised.value)
    assert not list(tmp_path.iterdir())


def test_a_missing_driver_gives_the_install_command(tiny, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(mcvopt.StorageError, match=r"pip install 'mcvopt\[postgres\]'"):
        tiny.tune("postgresql://me@127.0.0.1/runs")


def test_a_database_that_another_program_keeps_busy_is_reported(tiny, db, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0)
    with closing(sqlite3.connect(db)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(mcvopt.StorageError, match=r"locked\. Close the other program"):
            tiny.tune(db)
