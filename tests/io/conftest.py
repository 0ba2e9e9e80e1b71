import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mcvopt.denoised import Denoised


@pytest.fixture
def counts():
    """12 cells × 7 genes, with an empty cell and an empty gene."""
    values = np.random.default_rng(0).poisson(1.5, (12, 7))
    values[3], values[:, 2] = 0, 0
    return values


@pytest.fixture
def frame(counts):
    rng = np.random.default_rng(1)
    cells = ["".join(rng.choice(list("ACGT"), 16)) + "-1" for _ in counts]
    return pd.DataFrame(counts, cells, ["Aa", "Bb", "Cc", "Dd", "Ee", "Ff", "Gg"])


@pytest.fixture
def adata(frame):
    """An analysed data set, with something in every slot."""
    n_cells, n_genes = frame.shape
    data = anndata.AnnData(
        sparse.csr_matrix(frame.to_numpy(np.float32)),
        obs=pd.DataFrame({"donor": pd.Categorical(list("ab") * 6)}, frame.index),
        var=pd.DataFrame({"chosen": np.arange(n_genes) > 1}, frame.columns),
        layers={"logged": np.log1p(frame.to_numpy())},
        obsm={"X_umap": np.arange(2.0 * n_cells).reshape(-1, 2)},
        varm={"PCs": np.arange(2.0 * n_genes).reshape(-1, 2)},
        obsp={"distances": sparse.eye_array(n_cells, format="csr")},
        uns={"colours": {"a": "red"}},
    )
    data.raw = data.copy()
    return data


@pytest.fixture
def denoising():
    """Make a `Denoised` that hands out the columns of a known matrix, and twice them as SDs."""

    def make(values, *, sd=False, width=3, **extras):
        scales = {"denoised": 1, "denoised_sd": 2} if sd else {"denoised": 1}

        def blocks(genes):
            for start in range(0, len(genes), width):
                span = slice(start, start + width)
                block = values[:, genes[span]].astype(np.float32)
                yield span, {name: scale * block for name, scale in scales.items()}

        return Denoised(tuple(scales), blocks, settings={"method": "pca", "rank": 3}, **extras)

    return make
