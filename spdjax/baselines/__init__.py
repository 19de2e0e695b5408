"""The methods that the SPDSL and iDLSC papers compare against, as scikit-learn estimators.

They take SPD matrices (N, n, n) and compute in float64. Each has a small `param_grid` for
`GridSearchCV`.
"""

from spdjax.baselines.cdl import CDL
from spdjax.baselines.dlm import DLM
from spdjax.baselines.kernel_coding import KSteinSC
from spdjax.baselines.le_dlsc import LEDLSC
from spdjax.baselines.leml import LEML
from spdjax.baselines.residuals import LEK, RSR
from spdjax.baselines.riem_sc import RiemSC
from spdjax.baselines.spdml import SPDML, SPDSLStar

__all__ = [
    "CDL",
    "DLM",
    "KSteinSC",
    "LEDLSC",
    "LEK",
    "LEML",
    "RSR",
    "RiemSC",
    "SPDML",
    "SPDSLStar",
]
