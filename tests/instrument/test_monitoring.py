"""The live monitor, and stopping it or a calibration from outside."""

import pytest

import pimae
from pimae.core.events import VisitsMeasured
from pimae.instrument.stopping import Stop, StopRequested
from pimae.scan.monitoring import monitoring


def test_the_monitor_follows_its_position_and_its_shutter():
    stop = Stop()
    with monitoring(None, timing=True, scene="L", realtime=False, stop=stop) as live:
        assert live.shutter_open is False
        live.point((-0.2, 0.25))
        stem = live.read()
        assert stem.photons.count.sum() == pytest.approx(stem.rate_hz * 0.1)
        live.point((0.2, 0.25))
        assert stem.rate_hz > 5 * live.read().rate_hz
        with pytest.raises(pimae.SafetyError):
            live.point((1.1, 0))
        live.point((-0.2, 0.25))
        live.set_shutter(False)
        assert live.read().rate_hz < 1000
        live.set_shutter(True)
        stop.request()
        with pytest.raises(StopRequested):
            live.read()
    assert live.shutter_open is False


def test_a_calibration_is_heard_and_can_be_stopped():
    stop, heard = Stop(), []
    pimae.calibrate("dark", listener=heard.append)
    assert max(event.total for event in heard if isinstance(event, VisitsMeasured)) == 125
    with pytest.raises(StopRequested):
        pimae.calibrate("deadtime", stop=stop, prompt=lambda instruction: stop.request())
    assert set(pimae.Calibration.of("calibration.json").measured) == {"dark"}
