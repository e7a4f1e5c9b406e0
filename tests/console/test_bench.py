"""The console holds the bench for one job at a time, and always leaves it safe."""

import asyncio
import logging
import socket
import threading
from pathlib import Path

import aiohttp
import pytest
from rigs import eventually
from systems import PIMAE, ctrl_break_or_sigterm, ctrl_c, in_terminal

import pimae

LONG = {"pattern": "raster", "size": "64", "dwell": "20ms"}


def is_safe(told):
    moves, lights = ([line for line in told if word in line] for word in ("move", "light"))
    return (moves[-1], lights[-1], told[-1]) == ("move 0.00 0.00", "light False", "closed")


def test_a_scan_refuses_a_second_start_then_stops_and_resumes(rig_console, noting_rig):
    console = rig_console
    console.post("scan", **LONG | {"size": "10"})
    console.until(lambda: console.activity()["visits"])
    name = console.activity()["run"]
    for job, values in (("scan", LONG), ("align", {}), ("calibrate", {"kind": "dark"})):
        assert console.post(job, 409, **values) == {"error": "a scan is running; stop it first"}
    console.session.stop()
    assert console.settled()["shutter"] == "closed"
    assert is_safe(noting_rig())
    assert not pimae.Run(name).complete
    console.post("resume", run=name)
    assert console.settled()["notices"] == []
    assert pimae.Run(name).reconstruction().intensity == pytest.approx(5, abs=1)
    assert [path.name for path in Path().glob("*.zarr")] == [name]


def test_stop_shuts_in_a_long_gate_while_the_servers_log_is_blocked(rig_console, noting_rig):
    console, handler = rig_console, logging.Handler()
    blocked, release = threading.Event(), threading.Event()
    handler.emit = lambda record: blocked.set() or release.wait(200)

    async def press_stop():
        url = f"ws://{console.host}/{console.token}/api/socket"
        async with aiohttp.ClientSession() as client, client.ws_connect(url) as page:
            await page.send_str("stop")

    console.post("scan", **LONG | {"dwell": "2min"})
    console.until(lambda: "light True" in noting_rig())
    logging.getLogger().addHandler(handler)
    try:
        with socket.create_connection(("127.0.0.1", int(console.host.partition(":")[2]))) as link:
            link.sendall(b"GET / HTTP/1.1\r\nno header\r\n\r\n")  # which aiohttp logs
            assert blocked.wait(60)
        asyncio.run(asyncio.wait_for(press_stop(), 60))
        assert eventually(lambda: noting_rig()[-1] == "closed")
    finally:
        release.set()
        logging.getLogger().removeHandler(handler)
    assert is_safe(noting_rig())
    assert pimae.Run(console.settled()["latest_run"]).visit_count == 0


def test_a_stopped_continuous_scan_is_reconstructed_and_old_warnings_go(console):
    console.session.notices.add("about an earlier job")
    console.post("scan", size="16", dwell="1ms", continuous="on", timing="", scene="wall")
    console.until(lambda: console.activity()["frame"] > 1)
    console.session.stop()
    state = console.settled()
    assert state["notices"] == []
    (result,) = console.get("run", run=state["latest_run"])["results"]
    assert result["movie"]
    assert not result["stale"]


def test_a_stop_holds_for_a_scan_that_is_still_being_prepared(console, monkeypatch):
    def slow_start(*arguments, **options):
        assert console.activity() == {"kind": "preparing"}
        console.session.stop()
        return pimae.start(*arguments, **options)

    monkeypatch.setattr("pimae.console.session.start", slow_start)
    console.post("scan", **LONG | {"dwell": "1s", "scene": "wall"})
    assert console.settled()["notices"] == []


def test_alignment_follows_the_operator_and_ends_when_no_page_is_left(rig_console, noting_rig):
    console = rig_console
    console.session.pages += 1
    console.post("align")
    console.post("point", x=0.5, y=-1)
    console.until(lambda: "move 0.25 -0.50" in noting_rig() and console.activity()["trace"])
    assert console.activity()["trace"][-1][1] == 50
    (load,) = console.until(lambda: console.activity()["channels"])
    assert 1 - load["live_share"] == pytest.approx(50 * 50e-9)
    console.post("point", 400, x=1.01, y=0)
    for is_open, word in ((False, "closed"), (True, "open")):
        console.post("shutter", open=is_open)
        console.until(lambda word=word: console.session.state()["shutter"] == word)
    console.session.pages -= 1
    assert "no page was open" in console.settled()["notices"][0]["text"]
    assert is_safe(noting_rig())


def test_closing_ends_an_alignment_and_refuses_further_jobs(rig_console, noting_rig):
    rig_console.session.pages += 1
    rig_console.post("align")
    rig_console.post("point", x=1, y=1)
    rig_console.until(lambda: "move 0.50 0.50" in noting_rig())
    rig_console.session.close()
    assert is_safe(noting_rig())
    rig_console.post("scan", 409, **LONG)


def test_a_failing_device_is_reported_and_frees_the_bench(rig_console):
    text = Path("rig.toml").read_text().replace("[shutter]", "max_rate_hz = 10\n[shutter]")
    Path("rig.toml").write_text(text)
    rig_console.post("scan", **LONG)
    (notice,) = rig_console.settled()["notices"]
    assert notice["level"] == "error"
    assert "max_rate_hz" in notice["text"]
    rig_console.post("dismiss", id=notice["id"])
    assert rig_console.session.state()["notices"] == []


def test_a_calibration_waits_for_each_answer_and_can_be_stopped(console, rig_console):
    assert list(rig_console.post("calibrate", kind="timing")["mistakes"]) == ["wall_distance_m"]
    mistakes = rig_console.post("calibrate", kind="all", densities="0, 1")["mistakes"]
    assert list(mistakes) == ["grid_distance_m", "densities"]
    (refusal,) = rig_console.post("plan", pattern="flying")["mistakes"].values()
    assert refusal.endswith("choose the pattern Raster")
    assert console.fetch("target").startswith(b"%PDF")
    console.post("calibrate", kind="deadtime")
    console.until(lambda: console.activity()["prompts"])
    console.post("answer", step=1)
    console.until(lambda: len(console.activity()["prompts"]) == 2)
    console.post("answer", step=1)  # a second page, which is behind
    assert console.activity()["waiting"]
    console.session.stop()
    assert console.settled()["notices"] == []
    assert console.get("calibration")["text"] is None
    assert console.get("runs", most=9) == []


@pytest.mark.parametrize("interrupt", [ctrl_break_or_sigterm, ctrl_c])
def test_ending_the_command_parks_the_mirror(noting_rig, connect, interrupt):
    with in_terminal([*PIMAE, "console", "--rig", "rig.toml", "--no-browser"]) as process:
        console = connect(process.stdout.readline().strip())
        console.post("scan", **LONG)
        console.until(lambda: "light True" in noting_rig() and "move" in str(noting_rig()))
        interrupt(process)
        process.communicate(timeout=120)
    assert is_safe(noting_rig())


def test_the_command_names_what_keeps_it_from_starting(console, cli):
    assert "no run" in cli("console", "absent.zarr", fails=True)
    assert "--rig" in cli("console", "--emulate", fails=True)
    assert "--port" in cli("console", "--port", console.host.partition(":")[2], fails=True)
