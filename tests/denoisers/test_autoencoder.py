import subprocess
import sys

import numpy as np
import optuna
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import mcvopt
from mcvopt.counts import Counts
from mcvopt.denoisers.autoencoder import Autoencoder, training
from mcvopt.denoisers.autoencoder.batches import Batches, binomial_quantiles, columns_of
from mcvopt.denoisers.autoencoder.likelihoods import LIKELIHOODS, NB_SHAPE
from mcvopt.denoisers.autoencoder.network import Network
from mcvopt.denoisers.autoencoder.optimisers import LONGEST_GRADIENT, OPTIMISERS
from mcvopt.denoisers.base import Input
from mcvopt.denoisers.devices import resolve_device
from mcvopt.errors import DenoiserError, InputError
from mcvopt.search.pruner import PairedPruner
from mcvopt.simulate import simulate

AUTOENCODER = Autoencoder()
SMALL = {**AUTOENCODER.defaults, **AUTOENCODER.starts[0], "width": 32, "epochs": 10}
GENES = np.arange(120)


@pytest.fixture(scope="module")
def simulation():
    return simulate(n_cells=400, n_genes=len(GENES))


@pytest.fixture(scope="module")
def data(simulation):
    return Input(Counts(simulation.counts))


def unexplained(block, truth, null):
    """Poisson divergence from the truth, as a share of the null model's."""

    def divergence(rates):
        return np.sum(rates - truth + truth * np.log(truth / rates))

    return divergence(0.99 * block + 0.01 * null) / divergence(null)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"likelihood": "nb", "transform": "log1p", "dropout": 0.05},
        {"likelihood": "mse", "depth": 2},
        {"likelihood": "mse", "transform": "sqrt", "optimiser": "aggmo", "holdout": 0.0},
        {"transform": "log1p_counts", "optimiser": "aggmo", "holdout": 0.0},
    ],
    ids=str,
)
def test_the_true_rates_are_recovered(simulation, data, changes):
    params = {**SMALL, "skip": False, "bottleneck": 12, "width": 64, "epochs": 20, **changes}
    block, truth = AUTOENCODER.predict(data, params).block(GENES), simulation.true_rates()
    assert unexplained(block, truth, data.counts.null(GENES)) < 0.45
    assert block.sum() == pytest.approx(truth.sum(), rel=0.05)


def test_pooled_genes_get_their_structure_back(simulation, data):
    block = AUTOENCODER.predict(data, {**SMALL, "n_genes": 60}).block(GENES)
    rare = np.argsort(data.counts.totals)[:55]
    assert (
        unexplained(block[:, rare], simulation.true_rates()[:, rare], data.counts.null(rare)) < 0.5
    )
    np.testing.assert_allclose(block.sum(axis=0)[rare], data.counts.totals[rare], rtol=0.1)


def test_pooled_genes_with_no_structure_are_given_none(simulation):
    counts = simulation.counts.toarray()
    rng = np.random.default_rng(0)
    noise = rng.poisson(2e-4 * simulation.depths[:, None], (len(counts), 300))
    counts = Counts(np.hstack([counts[:, counts.sum(axis=0) > 100], noise]))
    rare = np.arange(counts.n_genes - 300, counts.n_genes)
    block = AUTOENCODER.predict(Input(counts), {**SMALL, "n_genes": int(rare[0])}).block(rare)
    relative = block / block.sum(axis=1, keepdims=True) / noise.sum(axis=0) * noise.sum()
    assert relative.std() < 0.25  # unshrunk, 32 slopes on 20 molecules give above 1


def test_the_skip_follows_a_cells_own_count_only_where_that_is_signal():
    rng = np.random.default_rng(0)
    rates = np.full((400, 60), 5.0)
    rates[:, :30] = rng.gamma(1, 5, (400, 30))
    counts = rng.poisson(rates)
    params = {**SMALL, "bottleneck": 2, "epochs": 20}
    block = AUTOENCODER.predict(Input(Counts(counts)), params).block(np.arange(60))
    errors = np.abs(block - rates)
    assert errors[:, :30].mean() < 0.6 * np.abs(5 - rates[:, :30]).mean()
    assert errors[:, 30:].mean() < 0.4 * np.abs(counts - rates)[:, 30:].mean()


def test_checkpoints_neither_disturb_training_nor_change_afterwards(data):
    params = {**SMALL, "dropout": 0.1, "n_genes": 50}
    seen = {n: (p, p.block(GENES)) for n, p in AUTOENCODER.checkpoints(data, params, [])}
    assert list(seen) == [3, 8, AUTOENCODER.n_epochs(params)]
    for prediction, block in seen.values():
        np.testing.assert_array_equal(prediction.block(GENES), block)
    np.testing.assert_array_equal(AUTOENCODER.predict(data, params).block(GENES), seen[10][1])
    assert seen[10][0].cell_extras()["mcvopt_autoencoder"].shape == (400, params["bottleneck"])


def test_only_the_seed_decides_and_global_state_is_left_alone(data):
    def fit(seed):
        params = {**SMALL, "epochs": 1, "dropout": 0.2}
        return AUTOENCODER.predict(Input(data.counts, seed), params).block(GENES)

    before = torch.get_rng_state()
    first = fit(0)
    assert torch.equal(before, torch.get_rng_state())
    torch.rand(1)
    with torch.no_grad():
        np.testing.assert_array_equal(fit(0), first)
    assert not np.array_equal(fit(1), first)


def test_the_work_of_an_epoch_is_bounded(data, monkeypatch):
    monkeypatch.setattr(training, "MOST_CELLS_PER_EPOCH", 80)
    run, drawn = training.Training(data, SMALL), []
    draw = run.batches.draw
    run.batches.draw = lambda cells, holdout: drawn.extend(cells) or draw(cells, holdout)
    for _ in range(5):
        run.run_epoch()
    assert sorted(drawn) == list(range(400))


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    counts=arrays(
        np.int32,
        st.tuples(st.integers(1, 6), st.integers(1, 6)),
        elements=st.sampled_from([0, 0, 1, 3, 700]),
    ),
    likelihood=st.sampled_from(list(LIKELIHOODS)),
    n_genes=st.integers(1, 6),
)
def test_any_counts_give_finite_rates(counts, likelihood, n_genes):
    params = {**SMALL, "epochs": 2, "likelihood": likelihood, "n_genes": n_genes}
    block = AUTOENCODER.predict(Input(Counts(counts)), params).block(np.arange(counts.shape[1]))
    assert block.shape == counts.shape
    assert block.dtype == np.float32
    assert np.isfinite(block).all()
    assert block.min() >= 0


@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_divergence_fails_the_trial(data, optimiser):
    with pytest.raises(DenoiserError, match="diverged"):
        AUTOENCODER.predict(data, {**SMALL, "learning_rate": 1e4, "optimiser": optimiser})


@pytest.mark.parametrize("probability", [0.1, 0.3, 0.9])
def test_the_table_holds_binomial_quantiles(probability):
    expected = stats.binom.ppf((np.arange(256) + 0.5) / 256, np.arange(256)[:, None], probability)
    np.testing.assert_array_equal(binomial_quantiles(probability), expected)


def test_each_molecule_goes_to_the_input_or_the_target():
    row = np.array([2000, 40, 1, 1, 1])
    data = Input(Counts(np.tile(row, (5000, 1))))
    batches = Batches(data, columns_of(data, 3), "sqrt")
    inputs, targets = batches.draw(np.arange(5000), 0.3)
    kept = 0.7 * (inputs / batches.scaling.scale + batches.scaling.centres) ** 2
    columns = np.array([2000, 40, 1, 2])
    np.testing.assert_allclose(kept + targets, np.tile(columns, (5000, 1)), rtol=1e-4)
    np.testing.assert_allclose(targets.mean(axis=0), 0.3 * columns, rtol=0.06)
    np.testing.assert_allclose(targets.var(axis=0), 0.21 * columns, rtol=0.06)
    assert np.abs(np.corrcoef(targets.T) - np.eye(4)).max() < 0.05
    assert not np.array_equal(batches.draw(np.arange(5000), 0.3)[1], targets)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_gradients_are_those_of_the_likelihoods(name):
    rng = np.random.default_rng(0)
    outputs = torch.tensor(rng.normal(size=(5, 7)), requires_grad=True)
    targets, sizes = torch.tensor(rng.poisson(4.0, (5, 7)).astype(float)), rng.uniform(0.5, 2, 5)
    means = outputs.softmax(1) * targets.sum(1, keepdim=True)
    nb = torch.distributions.NegativeBinomial(NB_SHAPE, logits=(means / NB_SHAPE).log())
    losses = {
        "poisson": -torch.distributions.Poisson(means).log_prob(targets),
        "nb": -nb.log_prob(targets),
        "mse": (outputs - (targets / torch.tensor(sizes[:, None])).sqrt()).square(),
    }
    (expected,) = torch.autograd.grad(losses[name].sum(), outputs)
    found = LIKELIHOODS[name](sizes, sizes, 1).gradient(outputs.detach(), targets, np.arange(5))
    torch.testing.assert_close(found, expected)


def test_aggregated_momentum_follows_its_recurrence():
    network = Network(np.zeros(3), SMALL, 0, "cpu")
    optimiser, bias = OPTIMISERS["aggmo"](network, 0.5), network.biases[-1]
    velocities, expected = np.zeros(3), 0.0
    for slope in (1.0, -3.0, 1e3, 0.5):
        gradients = [torch.zeros_like(tensor) for tensor in optimiser.tensors]
        gradients[[tensor is bias for tensor in optimiser.tensors].index(True)][0] = slope
        with torch.no_grad():
            optimiser.step(gradients, 0.1)
        velocities = np.array([0, 0.9, 0.99]) * velocities - min(slope, LONGEST_GRADIENT)
        expected += 0.1 * velocities.mean()
    assert bias[0].item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"device": "gpu"}, "unknown device 'gpu'"),
        ({"device": "cuda:99"}, "not available"),
        ({"space": {"autoencoder": {"holdout": 1.0}}}, "at most 0.9"),
    ],
)
def test_bad_settings_are_refused_before_any_work(simulation, tmp_path, settings, complaint):
    with pytest.raises(InputError, match=complaint):
        mcvopt.tune(simulation.counts, storage=tmp_path / "a.db", methods="autoencoder", **settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", [None, "cuda", "mps"])
def test_auto_takes_a_gpu_where_there_is_one(monkeypatch, kind):
    found = kind and torch.device(kind)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available: found)
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 1)
    assert resolve_device("auto") == resolve_device(kind or "cpu") == (kind or "cpu")
    with pytest.raises(InputError, match="not available"):
        resolve_device("mps" if kind == "cuda" else "cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_agrees_with_the_cpu(data):
    cpu, gpu = (
        AUTOENCODER.predict(Input(data.counts, device=device), SMALL).block(GENES)
        for device in ("cpu", "cuda")
    )
    assert np.abs(gpu - cpu).sum() < 0.05 * cpu.sum()


@pytest.mark.parametrize(
    ("n_rivals", "n_better", "pruned"),
    [(1, 1, False), (2, 1, False), (2, 2, True), (11, 3, False), (11, 4, True)],
)
def test_epochs_are_pruned_by_rank(n_rivals, n_better, pruned):
    study = optuna.create_study(pruner=PairedPruner())
    for loss in range(n_rivals):
        study.add_trial(optuna.trial.create_trial(value=loss, intermediate_values={2: loss}))
    study.ask().report(-1, 2)  # one that was killed does not compete
    trial = study.ask()
    trial.report(n_better - 0.5, 2)
    assert trial.should_prune() == pruned


def test_a_start_as_slow_as_the_winners_is_not_pruned():
    study = optuna.create_study(pruner=PairedPruner())
    for early, final in [(1, 0.9), (2, 0.8), (3, 0.7), (5, 0.1)]:
        study.add_trial(optuna.trial.create_trial(value=final, intermediate_values={2: early}))
    for early, pruned in [(4, False), (6, True)]:
        trial = study.ask()
        trial.report(early, 2)
        assert trial.should_prune() == pruned


def test_the_registry_does_not_import_torch():
    code = "import sys, mcvopt.denoisers.registry; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
