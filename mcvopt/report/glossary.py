"""The built-in methods and their parameters in plain words. Other names go unexplained."""

_METHODS = {
    "mean": "No structure: every cell gets the average profile, at its own depth.",
    "raw": "No borrowing from similar cells: each cell's own counts.",
    "pca": "Rebuilds the counts from their first principal components.",
    "diffusion": "Averages each cell with its nearest neighbours, in one or more steps.",
    "magic": "MAGIC: averages each cell with its neighbours, the nearer ones counting for more.",
    "autoencoder": "A neural network that rebuilds each cell from a short summary of it.",
    "ebmf": "Empirical Bayes matrix factorisation: gene programmes, each shrunk by its evidence.",
    "scvi": "scVI: a neural network with a probabilistic model of the counts.",
    "blend": "Combines the other tuned methods, then pulls towards each cell's own counts.",
}
_PARAMETERS = {
    "n_components": "principal components",
    "transform": "scale of the counts going in",
    "steps": "rounds of averaging",
    "n_neighbors": "neighbours of each cell",
    "stay": "weight that a cell keeps in a round",
    "graph": "scale on which neighbours are found",
    "values": "scale that is averaged",
    "decay": "how fast weight falls with distance",
    "n_factors": "gene programmes",
    "scaling": "how cells' depths are evened out",
    "variance": "model of the noise",
    "cell_prior": "prior on cells' scores",
    "gene_prior": "prior on genes' loadings",
    "backfit": "whether earlier programmes are refitted",
    "bottleneck": "length of a cell's summary",
    "width": "units in a layer",
    "depth": "hidden layers",
    "n_genes": "genes going in",
    "holdout": "share of molecules hidden in training",
    "likelihood": "loss in training",
    "dropout": "share of units dropped in training",
    "learning_rate": "size of a training step",
    "weight_decay": "pull of the weights towards zero",
    "batch_size": "cells in a training step",
    "epochs": "passes over the cells",
}


def describe_method(name: str) -> str:
    return _METHODS.get(name, "")


def describe_parameter(method: str, name: str) -> str:
    return _PARAMETERS.get(name, "") if method in _METHODS else ""
