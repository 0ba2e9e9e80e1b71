"""The methods that mcvopt knows by name."""

from mcvopt.denoisers.autoencoder import Autoencoder
from mcvopt.denoisers.base import Denoiser
from mcvopt.denoisers.baselines import Mean, Raw
from mcvopt.denoisers.blend import Blend
from mcvopt.denoisers.diffusion import Diffusion
from mcvopt.denoisers.ebmf import EBMF
from mcvopt.denoisers.magic import Magic
from mcvopt.denoisers.pca import PCA
from mcvopt.denoisers.scvi import SCVI

BASELINES = (Mean(), Raw())

# From simplest to most complex, which is the order in which ties are broken.
BUILT_IN: dict[str, Denoiser] = {
    denoiser.name: denoiser
    for denoiser in (
        *BASELINES,
        PCA(),
        Diffusion(),
        Magic(),
        EBMF(),
        Autoencoder(),
        SCVI(),
        Blend(),
    )
}

DEFAULT_METHODS = ("pca", "diffusion", "blend")

# Shorter searches for a run that has blend, which gains little from its members' fine tuning.
TRIALS_OF_MEMBERS = {"diffusion": 12, "autoencoder": 3}


def complexity(name: str) -> float:
    """A method's place in the order of ties. Users' methods come just before the last, blend."""
    return list(BUILT_IN).index(name) if name in BUILT_IN else len(BUILT_IN) - 1.5
