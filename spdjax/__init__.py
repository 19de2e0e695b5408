"""Learning on symmetric positive definite matrices, in JAX."""

from spdjax import classify, densities, idlsc, spdsl
from spdjax.archive import load, save
from spdjax.batch import sweep, unstack
from spdjax.centers import class_means, kl_center, kmeans, mean
from spdjax.distances import distance, nearest_neighbors, pairwise_distance
from spdjax.matrix_functions import expm, logm, powm, sqrtm
from spdjax.remedies import project_to_range, range_basis, shrink
from spdjax.signals import covariance
from spdjax.status import ConvergenceWarning, Status
from spdjax.tangent import from_tangent, recenter, to_tangent

__all__ = [
    "ConvergenceWarning",
    "Status",
    "class_means",
    "classify",
    "covariance",
    "densities",
    "distance",
    "expm",
    "from_tangent",
    "idlsc",
    "kl_center",
    "kmeans",
    "load",
    "logm",
    "mean",
    "nearest_neighbors",
    "pairwise_distance",
    "powm",
    "project_to_range",
    "range_basis",
    "recenter",
    "save",
    "shrink",
    "spdsl",
    "sqrtm",
    "sweep",
    "to_tangent",
    "unstack",
]
