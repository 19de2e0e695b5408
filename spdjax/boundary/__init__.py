"""The one place where users' input becomes arrays, is validated, and meets compiled code."""

from spdjax.boundary.call import Call, enter
from spdjax.boundary.labels import Labels, encode_labels
from spdjax.boundary.memory import require_memory
from spdjax.boundary.settings import (
    as_key,
    as_seed,
    check_choice,
    check_enough_samples,
    check_integer,
    check_model,
    check_number,
    is_traced,
    refuse_options,
)
from spdjax.boundary.threads import bucket, serial_blas

__all__ = [
    "Call",
    "Labels",
    "as_key",
    "as_seed",
    "bucket",
    "check_choice",
    "check_enough_samples",
    "check_integer",
    "check_model",
    "check_number",
    "encode_labels",
    "enter",
    "is_traced",
    "refuse_options",
    "require_memory",
    "serial_blas",
]
