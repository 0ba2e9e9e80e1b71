"""The answer of `pcs` in words, with its curve drawn in text."""

import textwrap
from collections.abc import Mapping
from typing import Any

_WIDTH, _BAR = 100, 40
_LANDMARKS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 40, 50, 75, 100, 150, 200)
_NORMALISATIONS = {"log1p": "log1p", "sqrt": "square roots", "pearson": "Pearson residuals"}


def pcs_summary(found: Mapping[str, Any]) -> str:
    """Describe what `PCsResult.to_dict` returns."""
    parts = [_wrap(_answer(found)), _wrap(_setting(found)), _chart(found)]
    if batches := found["batches"]:
        parts.append(
            "\n".join(
                f"Batch {name}: gain {gain:z.1f}; highest at {peak} components"
                for name, gain, peak in zip(*batches.values(), strict=True)
            )
        )
    if graph := found["neighbors"]:
        low, high = graph["ties"]
        parts.append(
            _wrap(
                f"Neighbours: {graph['n_neighbors']} (ties: {low} to {high}) on {graph['n_pcs']} "
                f"components, with a gain of {graph['gain']:.1f}. Averaging over neighbours can "
                "bear more components than PCA alone, so the two are tuned together. This is the "
                "best graph for denoising; for clusters, fewer neighbours keep rare types apart."
            )
        )
    parts += [_wrap(f"Note: {warning}") for warning in found["warnings"]]
    if found["n_comps"]:
        parts += [f"# scanpy\n{found['scanpy']}", f"# Seurat\n{found['seurat']}"]
    return "\n\n".join(parts)


def _wrap(text: str) -> str:
    return textwrap.fill(text, _WIDTH)


def _answer(found: Mapping[str, Any]) -> str:
    if not found["n_comps"]:
        return (
            "No structure was found: no number of principal components predicts held-out "
            "molecules clearly better than the gene means do. Clusters would be noise."
        )
    low, high = found["ties"]
    more = " or more" if high == found["curve"]["n_comps"][-1] else ""
    ties = f"From {low} to {high}{more} is" if low < high else "No other number is"
    return f"Keep {found['n_comps']} principal components. {ties} within 1% of the best gain."


def _setting(found: Mapping[str, Any]) -> str:
    settings, data = found["settings"], found["data"]
    steps = [_NORMALISATIONS[settings["normalize"]]]
    if settings["normalize"] == "log1p":
        target = settings["target_sum"]
        steps[0] += f" at {target:,.0f} a cell" if target else " at the median depth"
    selected = f" variable genes ({settings['flavor']})" if settings["n_top_genes"] else " genes"
    steps += [f"{data['pca_genes']:,}{selected}", "scaled" if settings["scale"] else "not scaled"]
    return f"{data['modelled_cells']:,} cells; {', '.join(steps)}."


def _chart(found: Mapping[str, Any]) -> str:
    ranks, gains = found["curve"]["n_comps"], found["curve"]["gain"]
    low, high = found["ties"]
    lines = ["  PCs     gain  (millinats per held-out molecule, over the gene means)"]
    for rank, gain in zip(ranks, gains, strict=True):
        if rank in {*_LANDMARKS, low, high, found["n_comps"], ranks[-1]}:
            bar = "#" * round(_BAR * gain / found["gain"]) if found["n_comps"] else ""
            mark = "best" if rank == found["n_comps"] else "tie" if low <= rank <= high else ""
            lines.append(f"{rank:5} {gain:z8.1f}  {bar:{_BAR}}  {mark}".rstrip())
    return "\n".join(lines)
