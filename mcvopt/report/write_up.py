"""A run as a paragraph for the methods section of a paper."""

from mcvopt.report.summary import describe_params, found_no_structure, gain_unit, has_net_gains
from mcvopt.search.result import RunResult

_MCV = (
    "Batson J, Royer L, Webber J (2019). Molecular cross-validation for single-cell RNA-seq. "
    "bioRxiv. doi:10.1101/786269."
)
_OPTUNA = (
    "Akiba T, Sano S, Yanase T, Ohta T, Koyama M (2019). Optuna: a next-generation hyperparameter "
    "optimization framework. ACM SIGKDD Conference on Knowledge Discovery & Data Mining, 2623–2631."
)
_SOURCES = {
    "magic": "van Dijk D et al. (2018). Recovering gene interactions from single-cell data using "
    "data diffusion. Cell 174, 716–729.",
    "autoencoder": "Eraslan G, Simon LM, Mircea M, Mueller NS, Theis FJ (2019). Single-cell "
    "RNA-seq denoising using a deep count autoencoder. Nature Communications 10.",
    "ebmf": "Wang W, Stephens M (2021). Empirical Bayes matrix factorization. Journal of Machine "
    "Learning Research 22.",
    "scvi": "Lopez R, Regier J, Cole MB, Jordan MI, Yosef N (2018). Deep generative modeling for "
    "single-cell transcriptomics. Nature Methods 15, 1053.",
}
_LOSSES = {"poisson": "Poisson", "mse": "squared-error", "nb": "negative binomial"}


def write_up(result: RunResult) -> tuple[str, list[str]]:
    """The paragraph, and the references to which its numbers point."""
    references = [_MCV, _OPTUNA]

    def cited(method: str) -> str:
        if method not in _SOURCES:
            return method
        references.append(_SOURCES[method])
        return f"{method} [{len(references)}]"

    versions = dict(result.versions)
    sentences = [
        f"Denoisers were tuned by molecular cross-validation [1] with mcvopt "
        f"{versions.pop('mcvopt')} on Optuna {versions.pop('optuna')} [2] "
        f"({', '.join(map(' '.join, versions.items()))}; seed {result.protocol.seed}).",
        *_protocol(result),
    ]
    sizes = {name: len(trials) for name, trials in result.trials.items() if trials}
    if searched := [f"{cited(name)} in {n} trial{'s' * (n > 1)}" for name, n in sizes.items()]:
        sentences.append(f"We searched {_listed(searched)}.")
    return " ".join([*sentences, *_outcome(result)]), references


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _protocol(result: RunResult) -> list[str]:
    data, protocol = result.run.data, result.protocol
    sample = f", and scored in a random sample of {data['searched_cells']:,} cells"
    held_out = (
        f"{100 * protocol.mask_fraction:g}% of the matrix's entries"
        if protocol.hold_out == "entries"
        else f"{100 * (1 - protocol.train_fraction):.3g}% of the molecules"
    )
    splits = "one random split" if protocol.splits == 1 else f"{protocol.splits} random splits"
    sentences = [
        f"Of {data['genes']:,} genes in {data['cells']:,} cells, {data['modelled_genes']:,} were "
        f"modelled{sample * (data['searched_cells'] == protocol.search_cells < data['cells'])}.",
        f"In {splits}, {held_out} were held out; each method was fitted to the rest"
        f"{', batch by batch,' * protocol.separate_batches} and scored by its "
        f"{_LOSSES[protocol.loss]} loss on the held-out part.",
    ]
    if protocol.capture_efficiency:
        sentences.append(
            f"The split assumed a capture efficiency of {protocol.capture_efficiency}."
        )
    if data["duplication"]:
        sentences.append(
            f"An estimated {data['duplication']:.1%} of the molecules were duplicates of another, "
            "and the loss discounted what they explain."
        )
    if protocol.loss == "nb":
        sentences.append(f"The dispersion was fixed at {protocol.dispersion:g}.")
    if 0 < protocol.search_genes < data["modelled_genes"]:
        sentences.append(f"The search scored a weighted sample of {protocol.search_genes:,} genes.")
    return sentences


def _outcome(result: RunResult) -> list[str]:
    winner = result.methods[result.winner]
    settings = describe_params({**winner.params, "shrinkage": winner.shrinkage})
    outcome = (
        f"{result.winner} ({settings}), which improved on a model of cell depth and gene means by "
        f"{winner.gain:z.1f} ± {winner.gain_se:.1f} {gain_unit(result.protocol.loss)} (± one "
        "standard error over groups of cells)"
    )
    outcome += f", or {winner.net_gain:z.1f} net of duplicates." if has_net_gains(result) else "."
    if not result.selected:
        return [f"No selection on new splits had been made; the lowest loss was that of {outcome}"]
    sentences = [
        f"The finalists ({', '.join(result.methods)}) were then compared on all modelled genes in "
        "new, shared splits, and the simplest within one paired standard error of the lowest loss "
        "was chosen, provided that it clearly beat the gene means.",
        "None did, so no structure was found."
        if found_no_structure(result)
        else f"This gave {outcome}",
    ]
    members = [
        f"{n} ({describe_params(p)})" for n, p in winner.params.items() if isinstance(p, dict)
    ]
    if members:
        sentences.append(f"Its members were {_listed(members)}.")
    if result.ties:
        sentences.append(f"It tied with {_listed(list(result.ties))}.")
    return sentences
