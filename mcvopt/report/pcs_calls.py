"""The scanpy and Seurat calls that apply a recipe with a chosen number of components."""

from dataclasses import dataclass

from mcvopt.preprocessing import MAX_SCALED, Preprocessing


@dataclass(frozen=True)
class Calls:
    """What the calls must say.

    Attributes
    ----------
    n_pcs, n_neighbors
        For the neighbour graph; the latter only if it was chosen.
    layer
        The layer that holds the counts, if X does not.
    mask
        The column that marks the genes for PCA; "" if they came as an array.
    """

    recipe: Preprocessing
    n_comps: int
    n_pcs: int
    n_neighbors: int | None
    layer: str | None
    mask: str | None

    def scanpy(self) -> str:
        """Python, for an AnnData named ``adata``."""
        recipe, lines = self.recipe, []
        if self.layer == "raw":
            lines.append("adata = adata.raw.to_adata()")
        elif self.layer:
            lines.append(f"adata.X = adata.layers[{self.layer!r}].copy()")
        column = "highly_variable" if recipe.n_top_genes else self.mask
        if column == "":
            column = "pca_genes"
            lines.append('adata.var["pca_genes"] = mask')
        lines.append(f"sc.pp.filter_genes(adata, min_cells={recipe.min_cells})")
        lines += self._scanpy_preprocessing()
        if recipe.scale:
            lines.append(f"sc.pp.scale(adata, zero_center=True, max_value={MAX_SCALED})")
        mask = "None" if column is None else f"adata.var[{column!r}].to_numpy(bool)"
        if column == "highly_variable":
            mask = '"var.highly_variable"'
        neighbours = f", n_neighbors={self.n_neighbors}" if self.n_neighbors else ""
        lines += [
            f"sc.pp.pca(adata, n_comps={max(self.n_comps, self.n_pcs)}, mask={mask})",
            f"sc.pp.neighbors(adata, n_pcs={self.n_pcs}{neighbours})",
        ]
        return "\n".join(lines)

    def _scanpy_preprocessing(self) -> list[str]:
        recipe = self.recipe
        target = "" if recipe.target_sum is None else f", target_sum={recipe.target_sum:.10g}"
        to_logs = [f"sc.pp.normalize_total(adata{target})", "sc.pp.log1p(adata)"]
        normalise = {
            "log1p": to_logs,
            "sqrt": [to_logs[0], "sc.pp.sqrt(adata)"],
            "pearson": ["sc.experimental.pp.normalize_pearson_residuals(adata)"],
        }[recipe.normalize]
        options = f'n_top_genes={recipe.n_top_genes}, flavor="{recipe.flavor}"'
        select = f"sc.pp.highly_variable_genes(adata, {options})"
        if not recipe.n_top_genes:
            return normalise
        if recipe.flavor == "seurat_v3":
            return [f"{select}  # needs scikit-misc", *normalise]
        if recipe.normalize == "log1p":
            return [*normalise, select]
        return ["counts = adata.X.copy()", *to_logs, select, "adata.X = counts", *normalise]

    def seurat(self) -> str:
        """R, for a Seurat 5 object named ``obj``."""
        neighbours = f", k.param = {self.n_neighbors}" if self.n_neighbors else ""
        return "\n".join(
            [
                *self._seurat_preprocessing(),
                f"obj <- RunPCA(obj, npcs = {max(self.n_comps, self.n_pcs)})",
                f"obj <- FindNeighbors(obj, dims = 1:{self.n_pcs}{neighbours})",
            ]
        )

    def _seurat_preprocessing(self) -> list[str]:
        recipe = self.recipe
        genes = "rownames(obj)" if self.mask is None else "genes"
        note = "" if self.mask is None else "  # genes: the names of those in your mask"
        if recipe.normalize == "pearson":
            selection = f"residual.features = {genes}"
            if recipe.n_top_genes:
                selection = f"variable.features.n = {recipe.n_top_genes}"
            caveat = "# SCTransform fits its own residuals and genes, so this is only a guide."
            return [caveat, f"obj <- SCTransform(obj, {selection}){note}"]
        target = f"{recipe.target_sum:.10g}" if recipe.target_sum else "median(obj$nCount_RNA)"
        lines = [f"obj <- NormalizeData(obj, scale.factor = {target})"]
        if not recipe.n_top_genes:
            lines.append(f"VariableFeatures(obj) <- {genes}{note}")
        elif recipe.flavor == "seurat_v3":
            lines.append(f"obj <- FindVariableFeatures(obj, nfeatures = {recipe.n_top_genes})")
        else:
            lines += [
                'obj <- FindVariableFeatures(obj, selection.method = "mvp")',
                'found <- HVFInfo(obj, method = "mvp")',
                "z <- found$mvp.dispersion.scaled",
                "z[is.na(z)] <- 1  # as scanpy does for a gene alone in its bin",
                f"VariableFeatures(obj) <- head(rownames(found)[order(-z)], {recipe.n_top_genes})",
            ]
        if recipe.normalize == "sqrt":
            lines.append('LayerData(obj, "data") <- sqrt(expm1(LayerData(obj, "data")))')
        unscaled = "" if recipe.scale else ", do.scale = FALSE, scale.max = Inf"
        return [*lines, f"obj <- ScaleData(obj{unscaled})"]
