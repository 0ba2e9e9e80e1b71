"""What every reader takes and returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class ReadOptions:
    """The user's choices of what to read. `columns` are the annotations that will be needed."""

    layer: str | None = None
    cells_in: str | None = None
    genome: str | None = None
    columns: tuple[str, ...] = ()


@dataclass
class Source:
    """A cells × genes matrix as it was found, not yet known to hold counts.

    Attributes
    ----------
    slot
        Where in the input the matrix lies, as messages name it.
    obs, var
        Annotations. A reader that gives `load` may leave None for columns nobody asked for.
    other_features
        The values and names of each kind of feature that was left out, such as proteins.
    count_layers
        Gives the options that would choose another matrix which looks like counts.
    load
        Gives all that the input holds, for these genes or for all. Without it, the fields here
        are all there is.
    main_genes
        Where the matrix has more genes than the input's X, the positions of those in X.
    copyable
        Whether the input is an AnnData store that a copy of can simply be added to.
    paths
        The files and folders that were read.
    shared
        Whether the matrix belongs to the caller, and so must not change.
    """

    format: str
    matrix: sparse.csr_array
    cell_names: list[str]
    gene_names: list[str]
    slot: str = "the matrix"
    obs: Mapping[str, Any] = field(default_factory=dict)
    var: Mapping[str, Any] = field(default_factory=dict)
    other_features: dict[str, tuple[sparse.csr_array, np.ndarray]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    count_layers: Callable[[], list[str]] = list
    load: Callable[[np.ndarray | None], AnnData] | None = None
    main_genes: np.ndarray | None = None
    copyable: bool = False
    paths: list[Path] = field(default_factory=list)
    shared: bool = False


def numbered(n: int) -> list[str]:
    """Names for cells or genes that have none, as AnnData gives them."""
    return list(map(str, range(n)))
