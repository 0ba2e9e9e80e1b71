import logging
import random
from importlib.util import find_spec

import numpy as np
import pytest

from mcvopt.counts import Counts
from mcvopt.denoisers import scvi as adapter
from mcvopt.denoisers.base import Input
from mcvopt.errors import DenoiserError, InputError
from mcvopt.simulate import simulate

needs_extra = pytest.mark.skipif(find_spec("scvi") is None, reason="needs the extra scvi")
SCVI = adapter.SCVI()
GENES = np.arange(40)


@pytest.fixture(scope="module")
def data():
    """129 cells with molecules, which leaves a last batch of one; an empty cell and gene."""
    counts = simulate(n_cells=130, n_genes=40).counts.toarray()
    counts[3], counts[:, 5] = 0, 0
    return Input(Counts(counts), seed=1, batches=np.arange(130) % 2 * 3)


def test_without_the_extra_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(adapter, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"mcvopt\[scvi\]"):
        SCVI.check_available()


@needs_extra
@pytest.mark.parametrize("likelihood", ["zinb", "nb", "poisson"])
def test_the_prediction_is_the_mean_of_scvis_own_distribution(data, likelihood):
    import torch

    params = {**SCVI.defaults, "gene_likelihood": likelihood, "max_epochs": 5, "n_layers": 2}
    model = adapter.trained_model(data, params, "cpu")
    cells = np.delete(np.arange(130), 3)
    with torch.no_grad():
        expected = model.module.generative(
            torch.tensor(model.get_latent_representation()),
            torch.tensor(np.log(data.counts.depths[cells, None]), dtype=torch.float32),
            torch.tensor(cells[:, None] % 2),
        )["px"].mean
    block = adapter.Decoder(model, data.counts).block(GENES)
    np.testing.assert_allclose(block[cells], expected, rtol=1e-4)
    np.testing.assert_allclose(block[3], data.counts.null(GENES)[3])


@needs_extra
def test_a_fit_is_seeded_quiet_and_leaves_no_trace(data, capfd, tmp_path, monkeypatch):
    import scvi  # noqa: F401
    import torch

    def state():
        numpy = np.random.get_state()[1].tolist()  # noqa: NPY002
        return (
            torch.get_rng_state().tolist(),
            numpy,
            random.getstate(),
            logging.root.manager.disable,
        )

    monkeypatch.chdir(tmp_path)
    params, before = {**SCVI.defaults, "max_epochs": 20}, state()
    capfd.readouterr()
    rungs = dict(SCVI.checkpoints(data, params, []))
    assert state() == before
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())
    assert list(rungs) == [5, 20]
    torch.rand(1)
    np.testing.assert_array_equal(SCVI.fit(data, params, []).block(GENES), rungs[20].block(GENES))


@needs_extra
def test_divergence_fails_the_trial(data):
    with pytest.raises(DenoiserError, match="lower lr"):
        SCVI.predict(data, {"lr": 1e12, "max_epochs": 5})


@needs_extra
def test_ctrl_c_stays_an_interrupt(data, monkeypatch):
    import signal

    import scvi

    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    handler = signal.getsignal(signal.SIGINT)
    monkeypatch.setattr(scvi.module.VAE, "loss", interrupt)
    with pytest.raises(KeyboardInterrupt):
        SCVI.predict(data, {"max_epochs": 1})
    assert signal.getsignal(signal.SIGINT) is handler
