"""iDLSC on the statistical manifold: divergences, centres and dictionaries of histograms.

Histograms are rows (N, k) of probabilities or counts. Each is divided by its sum.
"""

from spdjax.densities.divergences import entropy, jensen_shannon, kl, weighted_center
from spdjax.densities.learn import fit, init
from spdjax.densities.minimax import Center, kl_center
from spdjax.densities.model import Model, encode, reconstruct
from spdjax.fitting import finish, run
from spdjax.idlsc.coding import SparseCodes

__all__ = [
    "Center",
    "Model",
    "SparseCodes",
    "encode",
    "entropy",
    "finish",
    "fit",
    "init",
    "jensen_shannon",
    "kl",
    "kl_center",
    "reconstruct",
    "run",
    "weighted_center",
]
