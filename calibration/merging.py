"""From a stored calibration measurement to its values in the calibration file."""

from collections.abc import Iterable
from pathlib import Path

from pimae.calibration.fitting import Fit, PoorFit
from pimae.calibration.kinds import KINDS
from pimae.core.calibration import Calibration
from pimae.core.errors import InputError
from pimae.core.store import Run


def protect_real(known: Calibration, source: str, path: Path, replaced: Iterable[str] = ()) -> None:
    """A dry run's values never go among a real bench's, nor in place of typed ones."""
    real = any(
        record.get("source", "" if "simulator" in str(record.get("devices")) else "rig") == "rig"
        for record in known.measured.values()
    )
    if source != "rig" and (real or any(getattr(known, name) is not None for name in replaced)):
        raise InputError(
            f"{path} describes a real bench, and this is a dry run; give --rig, or another --out"
        )


def fit_and_merge(
    run: Run, kind: str, calibration: Calibration, path: Path
) -> tuple[Calibration, Fit]:
    if not (setup := run.header.calibrates) or setup.kind != kind:
        raise InputError(f"{run.path} is not a measurement made by `pimae calibrate {kind}`")
    if not run.complete:
        raise InputError(f"{run.path} was interrupted; measure it again")
    try:
        fit = KINDS[kind].fit(run, setup, calibration)
    except PoorFit as error:
        raise type(error)(
            f"{kind} was not calibrated: {error}. The measurement is in {run.path}"
        ) from error
    record = {"date": run.header.created, "devices": run.header.devices, "run": run.path.name}
    record |= {"source": run.header.source, **setup.conditions_of_use}
    if path.exists():  # it may have changed during a long measurement
        calibration = Calibration.load(path)
    protect_real(
        calibration, run.header.source, path, () if kind in calibration.measured else fit.values
    )
    calibration = calibration.merged(kind, [fit.values, *fit.further], record)
    calibration.save(path)
    return calibration, fit
