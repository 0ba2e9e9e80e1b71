import re
import shlex
import sys
from pathlib import Path

import anndata
import numpy as np
import optuna
import pytest
from scipy import sparse
from typer.testing import CliRunner

import mcvopt
from mcvopt.api.denoising import denoise_dataset
from mcvopt.cli import app
from mcvopt.counts import Counts
from mcvopt.denoisers.base import Input
from mcvopt.denoisers.pca import PCA
from mcvopt.errors import DenoiserError, InputError
from mcvopt.io import as_dataset
from mcvopt.search.config import Config
from mcvopt.simulate import simulate

PAGE = (Path(__file__).parents[2] / "docs" / "own-denoisers.md").read_text()
QUICK = {"splits": 1, "quiet": True}
MIXING = """
def mix(counts, weight=0.5):
    x = counts.toarray()
    return weight * x + (1 - weight) * x.sum(1, keepdims=True) * x.sum(0) / x.sum()
"""


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


def mix(counts, weight=0.5):
    x = counts.toarray()
    return weight * x + (1 - weight) * np.outer(x.sum(axis=1), x.sum(axis=0)) / x.sum()


def run(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False).output


@pytest.fixture
def adata():
    return anndata.AnnData(simulate("paper", n_cells=200, n_genes=60).counts)


@pytest.fixture
def forget(tmp_path, monkeypatch):
    """Works in an empty folder, and gives a function that forgets what was imported from it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    original = list(sys.path)

    def forget():
        sys.path[:] = original
        for name in ("pooling", "mixing"):
            sys.modules.pop(name, None)

    yield forget
    forget()


def test_the_python_examples_run(adata, forget):
    module, tuning, checking, splitting = examples("python")
    assert len((module + tuning).replace("\n\n", "\n").splitlines()) <= 20
    Path("pooling.py").write_text(module)
    sys.path.append(str(Path.cwd()))
    names = {"adata": adata}
    exec("\n".join([tuning, checking, "test_pool_keeps_the_contract()", splitting]), names)
    pool = names["result"].methods["pool"]
    assert (pool.n_trials, pool.function) == (8, "pooling:pool")
    assert pool.search_gain >= pool.default_gain > 0
    np.testing.assert_allclose(adata.layers["denoised"].sum(0), adata.X.sum(0), rtol=1e-4)


def test_the_command_line_example_runs(adata, forget):
    Path("pooling.py").write_text(examples("python")[0])
    Path("pool.toml").write_text(examples("toml")[0])
    adata.write_h5ad("counts.h5ad")
    for command in examples("sh")[0].splitlines():
        run(*shlex.split(command)[1:])
        forget()
    assert anndata.read_h5ad("denoised.h5ad").uns["mcvopt"]["params"]["method"] == "pool"
    assert mcvopt.load_result("counts.db").trials["pool"][0].params == {"k": 15, "n_components": 10}


def test_what_is_written_is_the_function_s_output(adata):
    settings = {"calibrate": False, "shrinkage": 0.25, "space": {"mix": {"weight": 0.2}}}
    result = mcvopt.tune(adata, methods=[mix], **settings, **QUICK)
    found = mcvopt.denoise(adata.X, result, method="mix")
    np.testing.assert_allclose(found, mix(adata.X, 0.2 * 0.75), rtol=1e-5)


def test_a_function_gets_a_clean_copy_and_what_it_asks_for():
    stored = sparse.csc_array(np.array([[1, 9, 2], [9, 9, 9], [3, 9, 9]]))
    stored.data[stored.data == 9] = 0
    data, seen = Input(Counts(stored), seed=7, batches=np.array([0, 1, 2])), {}

    def vandal(counts, seed, batches):
        seen.update(x=counts.toarray().tolist(), nnz=counts.nnz, seed=seed, batches=list(batches))
        counts.data[:], counts.indices[:], batches[:] = 5, 0, 0
        return np.array([[1, 2], [3, 4]])

    block = mcvopt.as_denoiser(vandal).predict(data, {}).block(np.arange(3))
    assert seen == {"x": [[1, 2], [3, 0]], "nnz": 3, "seed": 7, "batches": [0, 2]}
    assert data.counts.matrix.toarray().tolist() == [[1, 0, 2], [0, 0, 0], [3, 0, 0]]
    assert data.batches.tolist() == [0, 1, 2]
    assert block[::2, ::2].tolist() == [[1, 2], [3, 4]]
    np.testing.assert_array_equal(block[1], data.counts.null(np.arange(3))[1])


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda x: {}["k"], r"raised KeyError: 'k' \(test_own_denoisers.py, line \d+\)"),
        (lambda x: sys.exit(), "raised SystemExit"),
        (lambda x: x.T, r"shape \(60, 200\); expected .* 200 cells × 60 genes. Transpose"),
        (lambda x: None, "is None"),
        (lambda x: (x, 3), "tuple that is no array"),
        (lambda x: x + 1j, "complex128"),
        (lambda x: x * np.nan, "NaN or infinity in 12,000 entries"),
        (lambda x: x * 1e300, "NaN or infinity"),
        (lambda x: x - 9, "negative values"),
    ],
)
def test_a_fault_is_given_its_reason(adata, fault, reason):
    denoiser = mcvopt.as_denoiser(lambda counts: fault(mix(counts)))
    with pytest.raises(DenoiserError, match=reason):
        denoiser.predict(Input(Counts(adata.X)), {})


def test_a_fault_fails_its_trial_and_the_run_goes_on(adata):
    def fragile(counts, broken=True):
        return -mix(counts) if broken else mix(counts)

    method = mcvopt.as_denoiser(fragile, {"broken": [True, False]})
    result = mcvopt.tune(adata, methods=[method], **QUICK)
    assert result.methods["fragile"].params == {"broken": False}
    [failure] = result.failures["fragile"]
    assert "negative values" in failure


def test_a_method_that_always_fails_gives_its_reasons_and_stops_no_other(adata):
    def broken(counts, sign=1):
        return -mix(counts) if sign < 0 else None

    result = mcvopt.tune(adata, methods=[broken, mix], space={"broken": {"sign": [1, -1]}}, **QUICK)
    assert "mix" in result.methods
    (warning,) = (text for text in result.warnings if "broken failed" in text)
    assert "is None" in warning
    assert "negative values" in warning


def test_an_output_past_the_memory_is_refused_before_the_call(tmp_path):
    def never(counts):
        pytest.fail("called")

    counts = sparse.random_array((9000, 12_000), density=0.003, rng=0).tocsr().ceil()
    too_much = r"never holds a dense matrix of 9,000 cells .* 1\.3 GB .* limit is 1\.1 GB"
    with pytest.raises(InputError, match=too_much):
        mcvopt.tune(counts, methods=[never], memory="1G", storage=tmp_path / "run.db")
    with pytest.raises(InputError, match=too_much):
        mcvopt.MCVObjective(counts, never, memory="1G")
    assert not list(tmp_path.iterdir())


def test_a_dense_method_is_not_refitted_past_the_memory(adata):
    result = mcvopt.tune(adata, methods=[mix], **QUICK)
    dataset = as_dataset(adata)
    with pytest.raises(InputError, match="mix holds a dense matrix of 200 cells"):
        denoise_dataset(dataset, result, Config(memory="0.1M"), method="mix", sd=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"space": {"wieght": [1]}}, "unexpected keyword argument 'wieght'"),
        ({"space": {"weight": {"low": 2, "high": 1}}}, "cannot be used"),
        ({"space": {"weight": [0, 1]}, "defaults": {"weight": 2}}, "does not suit"),
        ({"defaults": {"weight": 1}}, "not in its space"),
        ({"name": "PCA"}, "built-in"),
        ({"name": "a, b"}, "cannot name a method"),
    ],
)
def test_a_bad_description_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        mcvopt.as_denoiser(mix, **arguments)


def test_two_functions_need_two_names(adata):
    with pytest.raises(InputError, match="two methods are named 'lambda'"):
        mcvopt.tune(adata, methods=[lambda counts: counts, lambda counts: 2 * counts])


def test_plain_optuna_takes_a_function(adata):
    study = optuna.create_study()
    objective = mcvopt.MCVObjective(adata, mix, space={"weight": [0.1, 1.0]}, shrinkage=0.01)
    for weight in (1.0, 0.1):
        study.enqueue_trial({"weight": weight})
    study.optimize(objective, n_trials=2)
    assert study.best_params == {"weight": 0.1}


def configured(adata, weights, config="settings/mix.toml"):
    text = f'[denoisers.mine]\nfunction = "mixing:mix"\nspace.weight = {weights}'
    Path(config).write_text(text)
    return mcvopt.tune(adata, storage="a.db", config=config, methods="mine", shrinkage=0.1, **QUICK)


@pytest.fixture
def module(forget):
    Path("settings").mkdir()
    Path("settings/mixing.py").write_text(MIXING)
    return Path("settings/mixing.py")


def test_denoise_finds_a_module_beside_the_configuration_or_says_how(adata, module, forget):
    expected = mcvopt.denoise(adata.X, configured(adata, [0.2]), method="mine")
    forget()
    np.testing.assert_array_equal(mcvopt.denoise(adata.X, "a.db", method="mine"), expected)
    forget()
    module.unlink()
    with pytest.raises(InputError, match=r"no module mixing .*\[denoisers.mine\]"):
        mcvopt.denoise(adata.X, "a.db", method="mine")


def test_blend_finds_its_members_again(adata, module, forget):
    denoisers = {"mine": {"function": "mixing:mix", "folder": "settings", "space": {"weight": 0.2}}}
    result = mcvopt.tune(adata, storage="a.db", methods="mine,blend", denoisers=denoisers, **QUICK)
    assert "mine" in result.methods["blend"].params
    forget()
    assert mcvopt.denoise(adata.X, "a.db", method="blend").shape == adata.shape
    assert "mixing" in sys.modules


def test_a_run_resumes_until_the_function_or_its_choices_change(adata, module, forget):
    first = configured(adata, [0.9])
    assert configured(adata, [0.9]).trials == first.trials
    forget()
    module.write_text(MIXING.replace("    x =", "    weight /= 3\n    x ="))
    edited = configured(adata, [0.9]).methods["mine"]
    assert edited.n_trials == 1
    assert edited.gain > first.methods["mine"].gain
    assert configured(adata, [0.9, 0.3]).methods["mine"].n_trials == 2


@pytest.mark.parametrize(
    ("reference", "text", "message"),
    [
        ("mixing.mix", MIXING, "expected 'module:function'"),
        ("mixing:mux", MIXING, "has no such function"),
        ("mixing:mix", "import absent_package", r"ModuleNotFoundError.*\(mixing.py, line 1\)"),
        ("mixing:mix", "def (", "SyntaxError"),
        ("math:sqrt", "", "Python's own library"),
    ],
)
def test_a_bad_reference_is_explained(adata, forget, reference, text, message):
    Path("mixing.py").write_text(text)
    with pytest.raises(InputError, match=message):
        mcvopt.tune(adata, denoisers={"mine": {"function": reference}})


def test_a_local_function_needs_the_result_that_holds_it(adata, forget):
    result = mcvopt.tune(adata, storage="a.db", methods=[lambda counts: mix(counts)], **QUICK)
    assert mcvopt.denoise(adata.X, result, method="lambda").shape == adata.shape
    with pytest.raises(InputError, match="cannot be imported"):
        mcvopt.denoise(adata.X, "a.db", method="lambda")


def test_an_entry_point_registers_a_method(adata, module):
    module.write_text(
        f"import mcvopt\n{MIXING}\nmix = mcvopt.as_denoiser(mix, dict(weight=[0, 1]))"
    )
    metadata = Path("settings/mixing-1.dist-info")
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: mixing\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[mcvopt.denoisers]\noffered = mixing:mix\n")
    sys.path.append(str(module.parent.resolve()))
    result = mcvopt.tune(adata, storage="a.db", methods="offered", **QUICK)
    assert result.methods["offered"].n_trials == 2
    assert mcvopt.denoise(adata.X, "a.db", method="offered").shape == adata.shape
    with pytest.raises(InputError, match="Did you mean 'offered'"):
        mcvopt.tune(adata, methods="ofered")


def test_a_failure_in_the_check_for_induced_correlation_keeps_the_selection(adata):
    class Fussy(PCA):
        def fit(self, data, params, path):
            if data.counts.n_molecules > 0.95 * adata.X.sum():  # only the check sees so many
                raise DenoiserError("too many molecules")
            return super().fit(data, params, path)

    result = mcvopt.tune(adata, methods=[Fussy()], trials=2, **QUICK)
    assert result.winner == "pca"
    assert not result.induced
