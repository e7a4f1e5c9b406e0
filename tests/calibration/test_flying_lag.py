import numpy as np
import pytest

import pimae
from pimae.calibration import lag
from pimae.calibration.fitting import PoorFit


def test_a_calibrated_lag_takes_the_zigzag_out():
    bench = {"mirror_lag_s": 6e-4, "signal_rate_hz": 3e5}
    found = pimae.calibrate("lag", simulator=bench)
    assert found.mirror_lag_s + found.mirror_delay_s == pytest.approx(6e-4, abs=1.5e-5)

    def miss(name, **known):
        scan = {"pattern": "flying", "size": 48, "dwell_s": 1e-4, "scene": "H", "seed": 0}
        run = pimae.acquire(name, simulator=bench, **scan, **known)
        return np.mean((run.frame().counts - run.truth()["intensity"]) ** 2)

    assert miss("after.zarr", calibration=found) < miss("before.zarr") / 3


def test_a_mirror_that_rings_still_gets_its_flying_lag(monkeypatch, caplog):
    def ringing(*fitted):
        raise PoorFit("it rings")

    monkeypatch.setattr(lag, "_settling", ringing)
    found = pimae.calibrate("lag")
    assert (found.mirror_lag_s, found.mirror_delay_s) == (None, pytest.approx(2e-4, abs=1.2e-5))
    assert "it rings" in caplog.text
