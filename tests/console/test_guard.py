"""What the console refuses. Every request goes to the server that the test has started."""

import shutil
from pathlib import Path

import pytest
from systems import link_folder

import pimae
from pimae.console import bench_routes, frame_routes, run_routes

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def test_nothing_is_served_without_the_token(console):
    assert console.host.startswith("127.0.0.1:")
    assert console.send(f"/?token={console.token}")[0] == 200
    assert console.send(f"/{console.token}/page/js/main.js")[0] == 200
    for path in ("/", "/?token=", "/?token=%C3%A9", "/page/js/main.js", f"/{console.token[1:]}/"):
        assert console.send(path)[0] == 403
    for route in (*bench_routes.ROUTES, *run_routes.ROUTES, *frame_routes.ROUTES):
        body = "{}" if route.method == "POST" else None
        assert console.send(f"/{'0' * 32}/api{route.path}", body)[0] == 403


@pytest.mark.parametrize(("path", "more", "fine"), [("welcome", {}, 200), ("socket", UPGRADE, 101)])
def test_other_hosts_and_origins_are_refused(console, path, more, fine):
    def status(**headers):
        return console.send(f"/{console.token}/api/{path}", headers=more | headers)[0]

    assert status(Origin=f"http://{console.host}") == fine
    assert status(Host="localhost:9000", Origin="http://localhost:9000") == fine  # a tunnel
    for origin in ("http://elsewhere.invalid", "null", "http://127.0.0.1:1"):
        assert status(Origin=origin) == 403
    for host in ("elsewhere.invalid", "127.0.0.1.elsewhere.invalid"):
        assert status(Host=host, Origin=f"http://{host}") == 403


def test_no_file_outside_the_folder_is_reached(console, tmp_path):
    outside = pimae.acquire(tmp_path / "outside.zarr", size=8).path
    link_folder("link.zarr", outside)
    shutil.copytree(outside, "holed.zarr", ignore=shutil.ignore_patterns("counts"))
    link_folder("holed.zarr/visits/counts", outside / "visits" / "counts")
    for run in ("../outside.zarr", str(outside), "link.zarr", "holed.zarr", "..", "", "a\0b"):
        for name in ("run", "thumbnail", "region", "layers", "export"):
            assert console.get(name, 400, run=run, format="csv")["error"]
        console.post("reconstruct", 400, run=run, method="nearest")
        console.post("resume", 400, run=run)
        assert console.post("scan", closer="extend", of=run, box="0,0,4,4")["mistakes"]
    assert [each["name"] for each in console.get("runs", most=9)] == ["holed.zarr"]
    assert console.send(f"/{console.token}/page/../server.py")[0] in (403, 404)


def test_a_request_names_no_driver_limit_or_file(console):
    for field in ("rig", "simulator", "calibration", "mask", "replay", "wire_log", "out"):
        assert "unknown field" in console.post("scan", 400, **{field: "x"})["error"]
    for scene in ("../picture.png", "moving:../picture.png", "text:x/../../picture.png"):
        assert list(console.post("scan", scene=scene)["mistakes"]) == ["scene"]
        assert list(console.post("align", scene=scene)["mistakes"]) == ["scene"]
    pimae.acquire(size=8)
    console.post("reconstruct", 400, run="run.zarr", method="os:system")
    console.get("export", 400, run="run.zarr", format="csv/../../x.csv")
    assert [path.name for path in Path().glob("*.zarr")] == ["run.zarr"]


def test_a_simulator_console_never_drives_the_rig_that_a_run_names(noting_rig, console):
    with pimae.start(rig="rig.toml", size=64, pattern="raster") as scan:
        console.until(lambda: len(noting_rig()) > 5)
    assert not scan.wait().complete
    before = noting_rig()
    assert "not scanned on the simulator" in console.post("resume", 400, run="run.zarr")["error"]
    for way in ("zoom", "extend"):
        assert console.post("scan", closer=way, of="run.zarr", box="0,0,4,4")["mistakes"]
    assert noting_rig() == before


@pytest.mark.parametrize("body", ["", "[1]", "{", '{"x": "far"}', '{"x": NaN, "y": 0}'])
def test_a_malformed_request_gets_a_message(console, body):
    console.session.pages += 1
    console.post("align")
    assert console.send(f"/{console.token}/api/point", body)[0] == 400
