"""Telling genes from the other features of a multimodal run."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from mcvopt.errors import InputError
from mcvopt.io.messages import listing
from mcvopt.io.source import Source

GENE_EXPRESSION = "Gene Expression"
_OTHER_KIND = re.compile(
    r"antibod|antigen|adt|hto|protein|peak|atac|motif|capture|crispr|custom|control|codeword", re.I
)


def expression_features(types: np.ndarray) -> tuple[np.ndarray, str | None]:
    """Mark the genes among features of these types, with a note on the rest if there are any."""
    kinds = Counter(types.tolist())
    if GENE_EXPRESSION in kinds:
        others = [kind for kind in kinds if kind not in {GENE_EXPRESSION, "nan", "None"}]
    else:  # Other tools put anything in this column, biotypes included.
        others = [kind for kind in kinds if _OTHER_KIND.search(kind) and "coding" not in kind]
    is_gene = ~np.isin(types, others)
    if not others:
        return is_gene, None
    if not is_gene.any():
        raise InputError(
            f"There are no {GENE_EXPRESSION} features, only {listing(others)}. mcvopt denoises "
            "RNA counts, not ATAC peaks or proteins: give it the gene expression matrix."
        )
    left_out = ", ".join(f"{kinds[kind]:,} {kind}" for kind in others)
    return is_gene, f"Only gene expression is used. Features left out: {left_out}."


def genes_only(source: Source, genome: str | None = None) -> Source:
    """Keep the genes (of one genome, if named), and set the other features aside."""
    types = np.asarray(source.var.get("feature_types", [GENE_EXPRESSION] * len(source.gene_names)))
    keep, note = expression_features(types)
    groups = np.where(keep, "", types).astype(object)
    if genome is not None:
        genomes = np.asarray(source.var.get("genome", np.full(keep.size, "")))
        known = sorted(set(genomes[keep].tolist()) - {""})
        if genome not in known:
            raise InputError(f"There is no genome {genome!r}. The genomes are: {listing(known)}.")
        groups[keep & (genomes != genome)] = "other genomes"
        keep &= genomes == genome
    if keep.all():
        return source
    names = np.array(source.gene_names, dtype=object)
    set_aside = {
        re.sub(r"\W+", "_", group.lower()): (
            source.matrix[:, groups == group],
            names[groups == group],
        )
        for group in set(groups[~keep])
    }
    return replace(
        source,
        matrix=source.matrix[:, keep],
        gene_names=names[keep].tolist(),
        var={key: np.asarray(column)[keep] for key, column in source.var.items()},
        other_features=set_aside,
        notes=[*source.notes, *([note] if note else [])],
    )
