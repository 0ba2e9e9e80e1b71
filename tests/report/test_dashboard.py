"""What the stock dashboard's own readers and routes make of a run."""

import json
import socket
import subprocess
import sys
from http.client import HTTPConnection

import optuna
import optuna_dashboard
import pytest

import mcvopt
from mcvopt.report.annotations import END_OF_NOTE, Annotator
from mcvopt.search.storage import open_storage


def get(address, path, **headers):
    connection = HTTPConnection(address.removeprefix("http://"))
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read()


def api(address, path):
    status, body = get(address, f"/api/studies{path}")
    assert status == 200, (path, body)
    return json.loads(body)


def test_every_study_has_a_metric_columns_a_note_figures_and_working_routes(sample, serve):
    with serve(sample.db) as address:
        studies = api(address, "")["study_summaries"]
        titles = [study["study_name"].rpartition(": ")[2] for study in studies]
        assert titles == ["pca", "diffusion", "selection 1"]
        for study in studies:
            path = f"/{study['study_id']}"
            detail = api(address, path)
            assert "<" not in detail["name"]
            assert detail["objective_names"] == ["held-out poisson loss"]
            sortable = {
                column["key"] for column in detail["union_user_attrs"] if column["sortable"]
            }
            assert {"gain", "gain_se", "seconds"} <= sortable
            assert "a gain of" in detail["note"]["body"]
            figures = [json.loads(f["graph_object"]) for f in detail["plotly_graph_objects"]]
            assert figures
            assert all(figure["data"] for figure in figures)
            assert api(address, f"{path}/param_importances")["param_importances"][0]
            assert get(address, f"/csv{path}")[0] == 200


def test_the_dashboard_follows_a_run_that_holds_the_lock(
    small_counts, tmp_path, serve, monkeypatch
):
    db, seen, original = tmp_path / "live.db", [], Annotator.trial_finished

    def look(annotator, search):
        annotator.interval = 0
        original(annotator, search)
        if len(search.trials) == 2 and search.name == "pca":
            with serve(db) as address:
                seen.extend(api(address, f"/{study}") for study in (1, 2))
                api(address, "/2/param_importances")

    monkeypatch.setattr(Annotator, "trial_finished", look)
    mcvopt.tune(small_counts, storage=db, methods="pca,diffusion", trials=2, splits=1, quiet=True)
    running, waiting = seen
    assert "Best of 2 trials" in running["note"]["body"]
    assert "No trial is complete yet" in waiting["note"]["body"]
    assert running["plotly_graph_objects"]
    assert waiting["plotly_graph_objects"]


@pytest.mark.parametrize("replaces", [False, True])
def test_what_a_user_wrote_in_a_note_survives_more_trials(small_counts, replaces):
    storage, mine = optuna.storages.InMemoryStorage(), "\n\n" + "My own words. " * 400
    options = {"storage": storage, "methods": "diffusion", "splits": 1, "quiet": True}
    mcvopt.tune(small_counts, trials=1, **options)
    study = optuna.load_study(study_name="mcvopt: diffusion", storage=storage)
    optuna_dashboard.save_note(study, ("" if replaces else optuna_dashboard.get_note(study)) + mine)
    mcvopt.tune(small_counts, trials=3, **options)
    note = optuna_dashboard.get_note(study)
    if replaces:
        assert note == mine
    else:
        assert note.endswith(END_OF_NOTE + mine)
        assert note.count("Best of") == note.count("Best of 3 trials") == 1


def test_only_loopback_names_are_served(sample, serve):
    with serve(sample.db) as address:
        assert get(address, "/api/meta", Host="localhost:9000")[0] == 200
        assert get(address, "/api/meta", Host="example.invalid")[0] == 403


def test_a_missing_database_or_a_busy_port_is_explained_and_creates_nothing(db_copy, cli):
    with pytest.raises(mcvopt.StorageError, match="no database"):
        cli("dashboard", db_copy.with_name("missing.db"))
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        with pytest.raises(mcvopt.InputError, match=f"port {port}.*--port"):
            cli("dashboard", db_copy, "--port", port)
    assert list(db_copy.parent.iterdir()) == [db_copy]


def test_the_command_prints_an_address_that_answers(db_copy):
    command = [sys.executable, "-m", "mcvopt", "dashboard", db_copy, "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with open_storage(db_copy, write=True), subprocess.Popen(command, **pipes) as process:
        try:
            (address,) = (word for word in process.stdout.readline().split() if "://" in word)
            assert address.startswith("http://127.0.0.1:")
            assert len(api(address.rstrip("/"), "")["study_summaries"]) == 3
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()
