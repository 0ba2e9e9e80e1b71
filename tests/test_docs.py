"""The reference's examples run, and it lists every setting."""

import re
import tomllib
from pathlib import Path

import anndata
import pytest

from mcvopt.search.config import Config, load_config
from mcvopt.simulate import simulate

ROOT = Path(__file__).parents[1]
REFERENCE = (ROOT / "docs" / "reference.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", REFERENCE, re.DOTALL)


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"adata": anndata.AnnData(simulate(n_cells=200, n_genes=100).counts)}
    for block in blocks("python"):
        exec(block, names)
    assert "denoised" in names["adata"].layers
    assert names["study"].best_params["steps"] in (1, 2, 3)
    assert load_config(tomllib.loads(blocks("toml")[0])).trials == 20


def test_every_setting_is_documented():
    assert [key for key in Config.__struct_fields__ if f"`{key}" not in REFERENCE] == []


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
