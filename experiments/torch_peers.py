"""Batched PyTorch versions of the main operations, as a user would write them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch


def _apply(function: Callable[[Any], Any], x: torch.Tensor) -> torch.Tensor:
    values, vectors = torch.linalg.eigh(x)
    return vectors * function(values)[..., None, :] @ vectors.mT


def _over_pairs(x: torch.Tensor, measure: Callable[[Any, Any], torch.Tensor]) -> torch.Tensor:
    """One triangle, in batches that the batched solvers accept."""
    first, second = torch.triu_indices(len(x), len(x), 1, device=x.device)
    result = x.new_zeros(len(x), len(x))
    for i, j in zip(first.split(2**14), second.split(2**14), strict=True):
        result[i, j] = measure(i, j).sqrt()
    return result + result.T


def _aim(x: torch.Tensor) -> torch.Tensor:
    whitener = torch.linalg.inv(torch.linalg.cholesky(x))
    return _over_pairs(
        x,
        lambda i, j: (
            torch.linalg.eigvalsh(whitener[i] @ x[j] @ whitener[i].mT).log().square().sum(-1)
        ),
    )


def _stein(x: torch.Tensor) -> torch.Tensor:
    def half_logdet(x: torch.Tensor) -> torch.Tensor:
        return torch.linalg.cholesky_ex(x).L.diagonal(0, -2, -1).log().sum(-1)

    own = half_logdet(x)
    return _over_pairs(x, lambda i, j: 2 * half_logdet((x[i] + x[j]) / 2) - own[i] - own[j])


def _lem(x: torch.Tensor) -> torch.Tensor:
    logs = _apply(torch.log, x).flatten(1)
    return torch.cdist(logs, logs)


def _mean(x: torch.Tensor) -> torch.Tensor:
    mean = x.mean(0)
    for _ in range(50):
        root, whitener = _apply(torch.sqrt, mean), _apply(torch.rsqrt, mean)
        step = _apply(torch.log, whitener @ x @ whitener).mean(0)
        mean = root @ _apply(torch.exp, step) @ root
        if step.norm() < (1e-10 if x.dtype == torch.float64 else 1e-4):
            break
    return mean


def operations(x: np.ndarray, device: str) -> dict[str, Callable[[], Any]]:
    """Calls on `x`, already on the device, that return once the work is done."""
    tensor = torch.as_tensor(x, device=device)
    functions = {"aim": _aim, "stein": _stein, "lem": _lem, "mean": _mean}
    return {name: lambda f=f: f(tensor).sum().item() for name, f in functions.items()}
