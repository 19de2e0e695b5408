"""scikit-learn estimators for stacks of SPD matrices, (N, n, n), and for histograms."""

from spdjax.estimators.clustering import KMeans
from spdjax.estimators.coding import IDLSC, HistogramIDLSC
from spdjax.estimators.coordinates import Recenter, TangentSpace
from spdjax.estimators.neighbors import KNeighborsClassifier, NearestMeanClassifier
from spdjax.estimators.reduction import SPDSL
from spdjax.estimators.svm import CodeSVC

__all__ = [
    "IDLSC",
    "SPDSL",
    "CodeSVC",
    "HistogramIDLSC",
    "KMeans",
    "KNeighborsClassifier",
    "NearestMeanClassifier",
    "Recenter",
    "TangentSpace",
]
