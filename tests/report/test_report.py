"""The report's words, and the other forms of a result."""

import csv
import html
import io
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import mcvopt
from mcvopt.report.escaping import markdown_text, plotly_text
from mcvopt.search.storage import open_storage
from mcvopt.simulate import simulate


def report_text(result, tmp_path, **options):
    mcvopt.write_report(result, tmp_path / "report.html", **options)
    page = (tmp_path / "report.html").read_text("utf-8")
    return html.unescape(page.partition("<noscript>")[0])


def test_the_report_has_every_warning_and_a_paragraph_for_a_paper(result, tmp_path):
    result = replace(result, failures={"magic": ["out of <b>memory</b>"]})
    text = report_text(result, tmp_path)
    assert result.warnings
    assert all(warning in text for warning in result.warnings)
    paragraph = text.partition("<blockquote>")[2]
    gain = f"{result.methods[result.winner].gain:.1f} ±"
    expected = f"Optuna {version('optuna')}", "seed 0", "2 random splits", "10% of the molecules"
    for words in (*expected, gain, "diffusion in 6 trials", "10.1101/786269"):
        assert words in paragraph


def test_an_unfinished_run_is_reported_as_such(db_copy, tmp_path):
    with open_storage(db_copy) as storage:
        storage.delete_study(3)
        storage.set_trial_param(
            storage.create_new_trial(2), "steps", 1, optuna.distributions.IntDistribution(0, 8)
        )
    text = report_text(db_copy, tmp_path)
    assert "<h1>The best so far is" in text
    assert "No selection has been made" in text
    assert "winner" not in text


def test_a_study_made_with_plain_optuna_is_reported(small_counts, tmp_path):
    storage = optuna.storages.InMemoryStorage()
    study = optuna.create_study(
        storage=storage, sampler=optuna.samplers.RandomSampler(0), pruner=mcvopt.PairedPruner()
    )
    study.optimize(mcvopt.MCVObjective(small_counts, "pca", splits=2), n_trials=8)
    text = report_text(storage, tmp_path, adata=small_counts)
    assert "The best so far is pca" in text
    assert "pca: loss along n_components" in text
    assert "denoised by pca" in text


def test_duplicates_are_discounted_in_the_answer_the_figure_and_the_paragraph(tmp_path):
    counts = simulate("atlas", n_cells=250, n_genes=600).counts.toarray()
    counts += np.random.default_rng(0).binomial(counts, 0.15)
    result = mcvopt.tune(counts, methods="pca", trials=3, splits=1, quiet=True)
    winner = result.methods[result.winner]
    assert winner.net_gain < 0.9 * winner.gain
    assert report_text(result, tmp_path).count(f"or {winner.net_gain:.1f} net of duplicates") == 2
    assert '"net" is' in str(result)
    bars = mcvopt.plot.methods(result).data[0]
    assert list(bars.x) == pytest.approx([m.net_gain for m in result.methods.values()], abs=0.01)


def test_pure_noise_claims_no_improvement(tmp_path):
    counts = np.random.default_rng(0).poisson(1, (100, 60))
    result = mcvopt.tune(counts, methods="pca", trials=1, splits=1, quiet=True)
    text = report_text(result, tmp_path)
    assert "None did, so no structure was found." in text
    assert "which improved on" not in text
    assert "Induced correlation" not in text


def test_a_run_with_nothing_to_tune_is_reported(small_counts, tmp_path):
    result = mcvopt.tune(small_counts, methods="raw,mean", splits=1, loss="mse", quiet=True)
    assert "No method of this run has parameters" in report_text(result, tmp_path)
    assert result.trials_dataframe().empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "run.db"], r"ends in \.html"),
        (["--out", "nowhere/report.html"], "Cannot write"),
        (["--genes", "gene1"], "--counts"),
        (["--counts", "COUNTS", "--genes", "gene1,gen2"], "Did you mean 'gene2'"),
        (["--counts", "COUNTS", "--genes", ",".join(f"gene{i}" for i in range(61))], "at most 60"),
    ],
)
def test_a_bad_request_writes_nothing(sample, db_copy, cli, monkeypatch, options, message):
    monkeypatch.chdir(db_copy.parent)
    with pytest.raises(mcvopt.InputError, match=message):
        cli("report", db_copy, *(sample.counts if o == "COUNTS" else o for o in options))
    assert list(db_copy.parent.iterdir()) == [db_copy]
    assert db_copy.read_bytes() == sample.db.read_bytes()


def test_other_counts_are_refused(result, small_counts, tmp_path):
    with pytest.raises(mcvopt.StorageError, match="counts differ"):
        mcvopt.write_report(result, tmp_path / "report.html", adata=small_counts)


def test_a_notebook_gets_the_answer_with_names_as_text(sample, result):
    shown = result._repr_html_()
    assert f"The winner is {result.winner}" in shown
    assert shown.count("<tr") == 1 + len(result.methods)
    assert sample.counts.name in html.unescape(shown)
    assert "<img" not in shown
    assert "<i>" not in shown


def test_trials_come_as_a_dataframe_and_as_csv(sample, result, cli):
    frame = result.trials_dataframe()
    with open_storage(sample.db) as storage:
        expected = optuna.load_study(study_name=storage.get_study_name_from_id(2), storage=storage)
        expected = expected.trials_dataframe()
    ours = frame[frame["method"] == "diffusion"]
    pairs = {"loss": "value_held-out poisson loss", "gain": "user_attrs_gain"}
    for column, theirs in (pairs | {"params_stay": "params_stay"}).items():
        assert ours[column].tolist() == expected[theirs].tolist()
    rows = list(csv.DictReader(io.StringIO(cli("best", sample.db, "--csv").stdout)))
    assert [float(row["gain"]) for row in rows] == frame["gain"].tolist()


def test_no_text_in_the_csv_is_a_formula(result):
    failed = optuna.trial.create_trial(
        state=optuna.trial.TrialState.FAIL, user_attrs={"error": "@SUM(A1),\nmore", "gain": -1.5}
    )
    text = replace(result, trials={"=1+1": [failed]}).trials_csv()
    (row,) = csv.DictReader(io.StringIO(text))
    assert (row["method"], row["error"], row["gain"]) == ("'=1+1", "'@SUM(A1),\nmore", "-1.5")


@given(st.text("ab1.\\`*_[]<>()#+-!|~&;$=/", min_size=1))
def test_escaped_text_reads_as_the_original(text):
    rendered = MarkdownIt().enable("strikethrough").renderInline(markdown_text(text))
    for escaped in (rendered, plotly_text(text)):
        assert "<" not in escaped
        assert html.unescape(escaped) == text
