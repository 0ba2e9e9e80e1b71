"""Choosing where torch runs. Asking for the CPU does not import it."""

import re

from mcvopt.errors import InputError


def resolve_device(name: str) -> str:
    """The torch device that a user's choice stands for; raises `InputError` if there is none."""
    if name == "cpu":
        return name
    match = re.fullmatch(r"auto|mps|cuda(?::(0|[1-9][0-9]*))?", name)
    if match is None:
        raise InputError(f"unknown device {name!r}. Choose from: cpu, cuda, cuda:N, mps, auto.")
    import torch

    accelerator = torch.accelerator.current_accelerator(check_available=True)
    kind = accelerator.type if accelerator else "cpu"
    if name == "auto":
        return kind if kind in ("cuda", "mps") else "cpu"
    n_found = torch.accelerator.device_count() if name.startswith(kind) else 0
    if int(match[1] or 0) >= n_found:
        raise InputError(
            f"device {name!r} is not available: torch finds {n_found} of that kind here. "
            "Use cpu, or auto for a GPU where there is one."
        )
    return name
