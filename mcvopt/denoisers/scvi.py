"""scVI (Lopez et al., 2018), trained by scvi-tools."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from io import StringIO
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from scipy import sparse
from scipy.special import expit

from mcvopt.counts import Counts
from mcvopt.denoisers.base import Denoiser, Input, Params
from mcvopt.denoisers.dense import occupied
from mcvopt.denoisers.devices import resolve_device
from mcvopt.errors import DenoiserError, InputError
from mcvopt.prediction import Prediction
from mcvopt.resources import n_threads
from mcvopt.simd import f32

_RUNGS = (5, 20, 100)
_BATCH_SIZE = 128
_MODEL_PARAMS = ("n_latent", "n_hidden", "n_layers", "dropout_rate", "gene_likelihood")


class SCVI(Denoiser):
    """A variational autoencoder of all genes. Parameters have their names in scvi-tools."""

    name = "scvi"
    space = {
        "n_latent": IntDistribution(4, 64, log=True),
        "n_hidden": IntDistribution(64, 256, log=True),
        "n_layers": IntDistribution(1, 3),
        "dropout_rate": FloatDistribution(0, 0.5, step=0.05),
        "gene_likelihood": CategoricalDistribution(("zinb", "nb", "poisson")),
        "lr": FloatDistribution(3e-4, 1e-2, log=True),
        "max_epochs": IntDistribution(20, 400, step=20),
    }
    defaults = {
        "n_latent": 10,
        "n_hidden": 128,
        "n_layers": 1,
        "dropout_rate": 0.1,
        "gene_likelihood": "zinb",
        "lr": 1e-3,
        "max_epochs": 400,
    }
    starts = ({"n_latent": 20, "gene_likelihood": "nb", "lr": 3e-3, "max_epochs": 40},)
    n_trials = 10
    iterative = True

    def check_available(self) -> None:
        if find_spec("scvi") is None:
            raise InputError("scvi needs scvi-tools. Install it with: pip install 'mcvopt[scvi]'")

    def check_values(self, name: str, values: Sequence[Any]) -> None:
        if name == "dropout_rate" and max(values) > 0.9:
            raise InputError(f"{self.name}'s {name} can be at most 0.9, but is {max(values)}.")

    def n_epochs(self, params: Params) -> int:
        return params["max_epochs"]

    def fit(self, data: Input, params: Params, path: Sequence[int]) -> Prediction:
        device = resolve_device(data.device)
        with _isolated(data.seed, device):
            model = trained_model(data, params, device)
            prediction = Decoder(model, data.counts)
        model.adata.X = None  # scvi-tools keeps every AnnData that it has seen
        return prediction

    def checkpoints(
        self, data: Input, params: Params, path: Sequence[int]
    ) -> Iterator[tuple[int, Prediction]]:
        """scvi-tools cannot pause, so each rung trains afresh: at most a third more work."""
        last = params["max_epochs"]
        for epochs in (*(rung for rung in _RUNGS if 4 * rung <= last), last):
            yield epochs, self.fit(data, {**params, "max_epochs": epochs}, path)


@contextmanager
def _isolated(seed: int, device: str) -> Iterator[None]:
    """Seed torch and silence scvi-tools for one fit, and turn its failures into ours."""
    import torch

    torch.set_num_threads(n_threads())
    kind = torch.device(device).type
    gpus = range(0 if kind == "cpu" else torch.accelerator.device_count())
    silenced = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with (
            torch.random.fork_rng(gpus, device_type=kind),
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(StringIO()),
        ):
            (torch.manual_seed if gpus else torch.default_generator.manual_seed)(seed)
            yield
    except (ValueError, RuntimeError) as error:  # such as torch refusing a distribution of NaNs
        reason = str(error).partition("\n")[0]
        raise DenoiserError(f"scvi-tools failed; if it diverged, lower lr: {reason}") from error
    except SystemExit as error:
        if isinstance(error.__context__, KeyboardInterrupt):  # Lightning's answer to Ctrl-C
            raise KeyboardInterrupt from None
        raise
    finally:
        logging.disable(silenced)


def trained_model(data: Input, params: Params, device: str) -> Any:
    """A ``scvi.model.SCVI`` trained on every cell that has a molecule."""
    import anndata
    import scvi

    cells, _ = occupied(data.counts)
    adata = anndata.AnnData(sparse.csr_matrix(data.counts.matrix, dtype=f32)[cells])
    adata.obs["batch"] = 0 if data.batches is None else data.batches[cells]
    scvi.model.SCVI.setup_anndata(adata, batch_key="batch")
    model = scvi.model.SCVI(adata, **{name: params[name] for name in _MODEL_PARAMS})
    kind, _, index = device.partition(":")
    model.train(
        max_epochs=params["max_epochs"],
        accelerator=kind,
        devices=[int(index)] if index else 1,
        train_size=1.0,
        shuffle_set_split=False,
        batch_size=_BATCH_SIZE,
        # Batch normalisation fails on a last batch of one cell.
        datasplitter_kwargs={"drop_last": len(cells) % _BATCH_SIZE == 1},
        plan_kwargs={"lr": params["lr"]},
        enable_progress_bar=False,
    )
    return model


class Decoder(Prediction):
    """scVI's expected counts at each cell's posterior mean, decoded for some genes at a time."""

    def __init__(self, model: Any, counts: Counts) -> None:
        import torch

        self.counts, self.cells = counts, occupied(counts)[0]
        self.latent = np.zeros((counts.n_cells, model.module.n_latent), f32)
        self.latent[self.cells] = model.get_latent_representation()
        batches = model.adata_manager.get_from_registry("batch").astype(np.int64)
        decoder = model.module.decoder.cpu().requires_grad_(False)
        hidden = decoder.px_decoder(torch.tensor(self.latent[self.cells]), torch.tensor(batches))
        shares = decoder.px_scale_decoder[0]
        log_sums = torch.cat([shares(part).logsumexp(1) for part in hidden.split(1024)]).numpy()
        if not np.isfinite(log_sums).all():
            raise DenoiserError("scvi diverged: its output is not finite. Use a lower lr.")
        self.hidden = hidden.numpy()
        self.offsets = (np.log(counts.depths[self.cells]) - log_sums).astype(f32)[:, None]
        inflated = model.module.gene_likelihood == "zinb"
        layers = (shares, decoder.px_dropout_decoder) if inflated else (shares,)
        self.layers = [(layer.weight.numpy(), layer.bias.numpy()) for layer in layers]

    def along_path(self, genes: np.ndarray) -> Iterator[np.ndarray]:
        logits, *dropouts = (self.hidden @ w[genes].T + b[genes] for w, b in self.layers)
        means = np.exp(logits + self.offsets)
        for log_odds in dropouts:
            means *= expit(-log_odds)
        block = self.counts.null(genes)
        block[self.cells] = means
        yield block

    def cell_extras(self) -> dict[str, np.ndarray]:
        return {"mcvopt_scvi": self.latent}
