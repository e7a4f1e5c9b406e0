"""The errors that pimae raises on purpose. Each message names its cause."""


class PimaeError(Exception):
    """Base of every error that is reported to the user rather than as a traceback."""


class InputError(PimaeError, ValueError):
    """A setting or a file that cannot be used as given."""


class StoreError(PimaeError):
    """A run that is damaged, busy, or cannot be written."""


class DeviceError(PimaeError):
    """An instrument that failed or cannot be reached."""


class SafetyError(PimaeError):
    """Something that could harm the rig, and was refused."""


def missing_extra(purpose: str, package: str) -> PimaeError:
    return PimaeError(
        f'{purpose} needs {package}: run `pip install {package}`, or `pip install ".[all]"` '
        "in pimae's folder for every optional package"
    )
