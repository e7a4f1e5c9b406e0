"""Keys and kills, given to pimae as a process in a terminal of its own."""

import socket
import struct
import subprocess
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import pytest
import zarr
from systems import PIMAE, ctrl_break_or_sigterm, ctrl_c, in_terminal, wait_until

import pimae
from pimae.core.store import Run

LONG_SCAN = [*PIMAE, "acquire", "--size", "256", "--seed", "1", "--realtime"]


def has_visits():
    return Path("run.zarr").exists() and Run("run.zarr").visit_count


@pytest.mark.parametrize("interrupt", [ctrl_c, ctrl_break_or_sigterm])
def test_an_interrupted_scan_leaves_a_tidy_run(interrupt):
    with in_terminal(LONG_SCAN) as process:
        wait_until(has_visits, process)
        interrupt(process)
        assert "pimae acquire --resume run.zarr" in process.communicate()[1]
    run = Run("run.zarr")
    assert (process.returncode, run.complete) == (130, False)
    assert zarr.open_array("run.zarr/images/counts/labels/mask/0")[:].sum() == run.visit_count
    assert [path.name for path in Path().iterdir()] == ["run.zarr"]


def test_a_run_is_locked_under_every_spelling_until_its_writer_is_killed():
    with in_terminal(LONG_SCAN) as process:
        wait_until(has_visits, process)
        spellings = ["run.zarr", Path("run.zarr").absolute(), "run.zarr/../run.zarr", "RUN.ZARR"]
        for spelling in filter(Path.exists, map(Path, spellings)):
            with pytest.raises(pimae.StoreError, match="another pimae"):
                pimae.resume(spelling)
        assert pimae.reconstruct("run.zarr", method="nearest", out="copy.zarr").visit_count
    assert pimae.reconstruct("run.zarr", method="nearest").latest_reconstruction()
    assert sorted(path.name for path in Path().iterdir()) == ["copy.zarr", "run.zarr"]


def test_a_training_with_workers_is_stopped_in_one_line_and_goes_on():
    words = "train --preset small --steps 16 --batch 1 --workers 1 --device cpu"
    with in_terminal([*PIMAE, *words.split()]) as process:
        wait_until(Path("weights.checkpoint").exists, process)
        ctrl_c(process)
        said = process.communicate()[1]
    assert (process.returncode, "--resume" in said, "Traceback" in said) == (130, True, False), said
    with in_terminal([*PIMAE, *words.split(), "--resume"]) as process:
        said = process.communicate()[1]
    assert process.returncode == 0, said
    assert sorted(path.name for path in Path().iterdir()) == ["weights.png", "weights.safetensors"]


def test_the_console_outlives_dropped_connections():
    with in_terminal([*PIMAE, "console", "--no-browser"], subprocess.DEVNULL) as process:
        url = process.stdout.readline().strip()
        parts = urlsplit(url)
        large = f"GET /{parts.query.partition('=')[2]}/plotly.js HTTP/1.1\r\nHost: {parts.netloc}"
        for request in ("", f"{large}\r\n\r\n") * 10:  # as when a tab is closed while it loads
            with socket.create_connection((parts.hostname, parts.port), 60) as link:
                link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                if request:
                    link.sendall(request.encode())
                    assert link.recv(12) == b"HTTP/1.1 200"
        with build_opener(ProxyHandler({})).open(url, timeout=60) as page:
            assert b"<html" in page.read()
        ctrl_c(process)
        assert process.wait() == 0
