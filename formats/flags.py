"""Yes and no, which mean the same in every format."""

import numpy as np

from pimae.core.errors import InputError

_YES = (1, 255, 65_535)


def is_flag(values: np.ndarray) -> np.ndarray:
    return np.isin(values, (0, *_YES)) | np.isnan(values)


def are_flags(values: np.ndarray) -> bool:
    return values.dtype == bool or bool(is_flag(values).all())


def as_flags(values: np.ndarray, what: str) -> np.ndarray:
    if not are_flags(values):
        raise InputError(
            f"{what} must hold only True and False, 1 and 0, or 255 and 0; nan counts as False"
        )
    return values > 0
