"""A learned combination of the tuned methods, pulled toward each cell's own counts."""

from mcvopt.denoisers.blend.denoiser import Blend

__all__ = ["Blend"]
