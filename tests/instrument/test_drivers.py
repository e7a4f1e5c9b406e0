"""One contract for the simulator and every driver, and each driver's exact bytes."""

import os
import select
import sys
import threading
from contextlib import contextmanager, suppress
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rigs import DETECTORS, SCANNERS, bench_for, rig_file, visit, write_rig

import pimae
from pimae.instrument.drivers.tdc1 import decode_stream
from pimae.instrument.links.link import ReplyError
from pimae.reconstruction.metrics import psnr_db

EVERY_DEVICE = [
    None,
    *(rig_file(scanner=name) for name in SCANNERS),
    *(rig_file(detector=name) for name in list(DETECTORS)[1:]),
]


def named(rig):
    return f"{rig.scanner['driver']}+{rig.detector['driver']}" if rig else "simulator"


@pytest.mark.parametrize("rig", EVERY_DEVICE, ids=named)
def test_contract(rig):
    with bench_for(rig, "L", speckle_shape=0) as assembly:
        for _ in range(2):  # devices can be opened again
            with assembly.rig.opened() as opened:
                assert all(opened.devices[role] for role in ("scanner", "detector"))
                opened.gating.set(0.02)
                assert opened.gating.gate_s == pytest.approx(0.02)
                stem, foot, wall = visit(opened, (-0.2, 0.25), (0.2, -0.33), (0.2, 0.25))
                assert (stem, foot) == pytest.approx((600, 600), rel=0.25)
                assert wall < 60
            assert assembly.bench.mirror.target == 0
            assert not any(
                getattr(each, "enabled", False) or each.harm for each in assembly.emulators.values()
            )
        assembly.rig.scanner.close()  # closing twice is harmless
        assembly.rig.detector.close()


@pytest.mark.parametrize(("detector", "tolerance_m"), [("s15-tdc1", 0.04), ("idq-id900", 0.004)])
def test_timing_drivers_find_the_wall(detector, tolerance_m):
    rig = write_rig(rig_file(detector=detector))
    run = pimae.acquire(
        rig=rig, emulate=True, timing=True, scene="wall", size=4, pattern="raster", seed=0
    )
    depth_m = pimae.reconstruct(run, method="nearest").reconstruction().depth_m
    assert np.abs(depth_m - run.truth()["depth_m"]).mean() < tolerance_m


def test_all_nine_pairings_reconstruct_as_well_as_the_simulator():
    def quality(name, **bench):
        run = pimae.acquire(f"{name}.zarr", pattern="random75", scene="R", seed=2, **bench)
        return psnr_db(
            pimae.fill(run.frame().counts, run.frame().mask).intensity, run.truth()["intensity"]
        )

    plain = quality("plain")
    for scanner, detector in product(SCANNERS, list(DETECTORS)[:3]):
        assert (
            quality(scanner + detector, rig=write_rig(rig_file(scanner, detector)), emulate=True)
            > plain - 0.5
        )


def transcript(role, name, timing=False):
    with bench_for(
        rig_file(**{role: name}, **({"max_slew_per_s": 1000} if role == "scanner" else {}))
    ) as assembly:
        with assembly.rig.opened() as rig:
            rig.gating.set(0.012)
            visit(rig, (0.25, -0.5), timing=timing)
        return b"".join(
            line if line[-1:].isspace() else line + b"|"
            for line in assembly.emulators[role].received
        )


def test_mirrorcle_bytes():
    assert transcript("scanner", "mirrorcle") == (
        b"$MTI$\nMTI+GT 0 0 0\nMTI+DI\nMTI+VB 80\nMTI+VD 140\nMTI+BW 500\nMTI+GT 0 0 0\nMTI+EN\n"
        b"MTI+GT 0.250000 -0.500000 0\nMTI+GT 0.000000 0.000000 0\n"
        b"MTI+GT 0 0 0\nMTI+DI\nMTI+EX\n"
    )


def test_optotune_bytes():
    assert transcript("scanner", "optotune-mre2") == (
        b"Start\r\nacknowledge\r\nxy= 0.2500;-0.5000\r\nxy= 0.0000;0.0000\r\nxy= 0.0000;0.0000\r\n"
    )


def test_33500b_bytes():
    setup = (
        b"OUTPn:LOAD?\nSOURn:VOLT:LIM:STAT?\n*CLS;OUTPn:LOAD INF;:SYST:ERR?\nOUTPn:LOAD?\n"
        b"*CLS;SOURn:FUNC DC;:SOURn:VOLT:OFFS 0;:SYST:ERR?\n*CLS;OUTPn 1;:SYST:ERR?\n"
    )
    centre = b"*CLS;SOUR1:VOLT:OFFS 0.00000;:SOUR2:VOLT:OFFS 0.00000;:SYST:ERR?\n"
    assert transcript("scanner", "keysight-33500b") == (
        b"*IDN?\nSOUR1:TRAC?;:SOUR2:TRAC?;:SOUR1:VOLT:COUP:STAT?\nOUTP1?\nOUTP2?\n"
        + setup.replace(b"n", b"1")
        + setup.replace(b"n", b"2")
        + centre
        + b"*CLS;SOUR1:VOLT:OFFS 2.00000;:SOUR2:VOLT:OFFS -4.00000;:SYST:ERR?\n"
        + centre
        + b"*CLS;OUTP1 0;:OUTP2 0;:SYST:ERR?\n"
    )


def test_53220a_bytes():
    assert transcript("detector", "keysight-53220a") == (
        b"*IDN?\n*CLS;ABOR;*RST;:SYST:ERR?\n"
        b"*CLS;CONF:TOT:TIM 0.012000,(@1);:INP1:IMP 50;:INP1:COUP DC;:INP1:RANG 5;:INP1:LEV 1;"
        b":SYST:TIM 2.512;:SYST:ERR?\nTOT:GATE:TIME?\nREAD?;:INP1:PROT?\n"
    )


def test_sr400_bytes():
    assert transcript("detector", "srs-sr400") == (
        b"SW 0;CM\rCH;SS\rCM 0;CI 0,1;CI 2,0;NP 1;NE 0;GM 0,0;DM 0,0;DS 0,0;DL 0,0.1000;SS\r"
        b"CP 2,120000;SS\rCP 2\rCR;SS\rCS;SS\rSS\rQA\rQA\r"
    )


def test_tdc1_bytes():
    start = b"abort;;*IDN?\r\n*IDN?\r\n*RST;;INPKT;;TTL;;time 12;;time?\r\n"
    assert transcript("detector", "s15-tdc1") == start + b"singles;;counts?\r\n"
    assert (
        transcript("detector", "s15-tdc1", timing=True)
        == start + b"INPKT;;timestamp;;counts?\r\nabort;;*IDN?\r\n"
    )


def test_id900_bytes():
    assert transcript("detector", "idq-id900") == (
        b"REC:STAGe?|*IDN?|DEVICE:CONFIGURATION:LOAD HISTO|DEVICE:RESOLUTION HIRES|"
        b"INPUT1:ENABLE ON;SELECT UNSHAPED;COUPLING DC;EDGE RISING;THRESHOLD 0.5V|"
        b"START:ENABLE ON;SELECT UNSHAPED;COUPLING DC;EDGE RISING;THRESHOLD 0.4V|"
        b"TSCO5:OPIN ONLYFIR;OPOUt ONLYFIR;WIND:ENAB OFF|"
        b"HIST1:REF:LINK STAR|HIST1:STOP:LINK TSCO5|HIST1:ENAB:LINK REC|REC:TRIG:ARM:MODE MANUal|"
        b"REC:ENABle ON|REC:STOP|REC:NUM 1|DEVICE:RESOLUTION:BWID?|"
        b"HIST1:MIN 0|HIST1:BCOUnt 4000|HIST1:BWID 13|"
        b"INPUT1:HIRES:ERROR:CLEAR|START:HIRES:ERROR:CLEAR|START:COUNTER?|REC:DURation 12000000000|"
        b"REC:STOP|HIST1:FLUSh|REC:PLAY|REC:STAGe?|REC:STAGe?|HIST1:DATA?|"
        b"INPUT1:HIRES:ERROR?|START:HIRES:ERROR?|"
    )


@pytest.mark.parametrize(
    ("keys", "state", "cause"),
    [
        ({"timeout_s": 0.5}, {"sync_connected": False}, "no pulses on START"),
        ({"high_resolution": False}, {}, "multiple of 100"),
        ({"routing": ["HIST1:REF:LINK NOWHERE"]}, {}, "No connection"),
        ({}, {}, "over 25 MHz"),
    ],
)
def test_the_id900_never_passes_off_lost_photons_as_darkness(keys, state, cause):
    rig = rig_file(detector="idq-id900")
    rig.detector.update(keys)

    def scan(assembly):
        vars(assembly.emulators["detector"]).update(state)
        with assembly.rig.opened() as opened:
            opened.gating.set(0.01)
            assembly.emulators["detector"].hires_error = 2
            visit(opened, (0, 0))

    with bench_for(rig) as assembly, pytest.raises(pimae.DeviceError, match=cause):
        scan(assembly)


def test_a_mirrorcle_that_will_not_centre_is_disabled_all_the_same():
    def scan(assembly, mirror):
        with assembly.rig.opened() as rig:
            rig.gating.set(0.01)
            execute = mirror._execute
            mirror._execute = lambda line: "GT" not in line and execute(line)
            visit(rig, (0.1, 0.1))

    with bench_for(rig_file()) as assembly:
        with pytest.raises(pimae.SafetyError, match=r"answers, but 3 times gave.*MTI-ERR"):
            scan(assembly, assembly.emulators["scanner"])
        assert not assembly.emulators["scanner"].enabled


def test_a_mirrorcle_signed_out_under_voltage_gets_no_settings_until_that_is_off():
    with bench_for(rig_file()) as assembly:
        mirror = assembly.emulators["scanner"]
        mirror.enabled, mirror.position = True, (0.3, 0)
        with assembly.rig.opened():
            assert mirror.values["VB"] == 80
        assert not mirror.harm


def test_an_open_serial_port_is_never_reconfigured(monkeypatch):
    from serial.urlhandler.protocol_socket import Serial

    changes = []
    monkeypatch.setattr(Serial, "_reconfigure_port", lambda port: changes.append(port.is_open))
    transcript("detector", "s15-tdc1", timing=True)
    assert changes == [False, False]  # once as each device opens


@pytest.mark.parametrize(
    ("detector", "asked_s", "used_s"),
    [("srs-sr400", 0.012, 0.01), ("s15-tdc1", 40.0004, 40), ("keysight-53220a", 1.234e-3, 1.23e-3)],
)
def test_the_gate_really_used_is_stored(detector, asked_s, used_s, caplog):
    run = pimae.acquire(
        rig=write_rig(rig_file(detector=detector)), emulate=True, size=4, dwell_s=asked_s
    )
    assert run.visits["dwell_s"] == pytest.approx(used_s)
    assert "cannot gate" in caplog.text


def test_the_generator_doubles_its_voltage_until_told_of_the_load():
    with bench_for(rig_file("keysight-33500b")) as assembly:
        generator = assembly.emulators["scanner"]
        generator.feed(b"SOUR1:FUNC DC;:SOUR1:VOLT:OFFS 2;:OUTP1 1\n")
        assert generator.position[0] == 4 / 8
        generator.channels["1"].limits_on = True
        with pytest.raises(pimae.SafetyError, match="50 ohm"), assembly.rig.opened():
            pass


@pytest.mark.parametrize(
    ("channel", "state"), [("2", {"tracking": "INV"}), ("1", {"coupled": True})]
)
def test_channels_that_follow_each_other_are_refused(channel, state):
    with bench_for(rig_file("keysight-33500b")) as assembly:
        vars(assembly.emulators["scanner"].channels[channel]).update(state)
        with pytest.raises(pimae.SafetyError, match="tracking"), assembly.rig.opened():
            pass
        assert not assembly.emulators["scanner"].enabled


def test_the_counters_not_a_number_is_never_a_count():
    with bench_for(rig_file()) as assembly, assembly.rig.opened() as rig:
        rig.gating.set(0.01)
        counter = assembly.emulators["detector"]
        counter.readings_to_time_out = 1
        assert 100 < visit(rig, (0, 0))[0] < 600
        counter.overloaded = True
        with pytest.raises(pimae.DeviceError, match="overload"):
            visit(rig, (0, 0))


@given(st.integers(0, 2**27 - 1), st.lists(st.integers(0, 5000), min_size=60, max_size=99))
def test_time_stamps_survive_wrapping_and_a_slip_is_noticed(first, gaps):
    ticks = np.cumsum([0, *gaps]) + np.arange(len(gaps) + 1) * 977
    stream = ((first + ticks) % 2**27 << 5 | 1).astype("<u4").tobytes()
    assert (decode_stream(stream, 0.01)[0] == ticks).all()
    with pytest.raises(ReplyError):
        decode_stream(stream[:40] + stream[42:-2], 0.01)


@contextmanager
def on_pty(emulator):
    ours, theirs = os.openpty()
    stop = threading.Event()

    def serve():
        with suppress(OSError):
            while not stop.is_set():
                if select.select([ours], [], [], 0.02)[0]:
                    os.write(ours, emulator.feed(os.read(ours, 4096)))

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield os.ttyname(theirs)
    finally:
        stop.set()
        thread.join()
        os.close(ours)
        os.close(theirs)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pty")
def test_a_rig_on_real_serial_ports(cli, monkeypatch):
    import serial

    rig = rig_file("mirrorcle", "srs-sr400")
    with (
        bench_for(rig) as assembly,
        on_pty(assembly.emulators["scanner"]) as mirror,
        on_pty(assembly.emulators["detector"]) as counter,
    ):
        rig.scanner["address"], rig.detector["address"] = mirror, f"ASRL{counter}::INSTR"
        write_rig(rig)
        with serial.Serial(mirror, exclusive=True):
            assert "busy" in cli("rig", "check", fails=True)
        assert "MTI-MZ-2.4.116" in cli("rig", "check")
        sent, changes, reconfigure = (
            assembly.emulators["detector"].received,
            set(),
            serial.Serial._reconfigure_port,
        )

        def spy(port, **how):
            changes.add(len(sent) * (port.port == counter))
            reconfigure(port, **how)

        sent.clear()
        monkeypatch.setattr(serial.Serial, "_reconfigure_port", spy)
        run = pimae.acquire(rig="rig.toml", size=8, wire_log="wire.log")
    assert changes == {0}  # never once a command was under way
    assert (run.header.source, run.header.devices["detector"]) == ("rig", "SRS SR400")
    assert run.visits["counts"].min() > 100
    with open("wire.log") as log:  # noqa: PTH123
        assert "<- b'MTI+EN\\n'" in log.read()
