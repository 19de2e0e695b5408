"""The one place where users' input becomes arrays, is validated, and meets compiled code."""

from spdjax.boundary.call import Call, enter
from spdjax.boundary.labels import Labels, encode_labels
from spdjax.boundary.memory import require_memory
from spdjax.boundary.settings import check_choice, check_integer, check_number
from spdjax.boundary.threads import bucket

__all__ = [
    "Call",
    "Labels",
    "bucket",
    "check_choice",
    "check_integer",
    "check_number",
    "encode_labels",
    "enter",
    "require_memory",
]
