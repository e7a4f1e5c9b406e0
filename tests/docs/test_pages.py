"""The manual's commands and code run as they stand, but for the changes in `amended`."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from following import BLOCK, DOCS, command_lines, follow
from photon_streams import save_tags
from rigs import rig_file, write_rig

import pimae

ROOT = DOCS.parent
PAGES = {path.relative_to(ROOT).as_posix(): path for path in sorted(DOCS.rglob("*.md"))}
PAGES["README.md"] = ROOT / "README.md"

# Long jobs get these options too, and the last of an option counts. Figures are slow to draw, so
# only the tutorial and the README draw those of these commands.
CUT_SHORT = {
    "reconstruct": "--no-figure",
    "points objects": "--no-figure",
    "compare": "--masked 75 --seeds 1",
    "rig monitor": "--readings 2",
    "train": "--steps 1 --batch 2",
    "points simulate": "--count 18 --size 32 --pattern random75",
    "points train": "--epochs 1",
    "points evaluate": "--votes 1",
}
# CI does these itself: it installs the wheel, runs the tests, builds the site, and compares the
# generated pages.
LEFT_TO_CI = ("pip install", "python -m pytest", ".ci/", "zensical build", "python docs/tools/")


def amended(arguments):
    """Emulators take the place of hardware, and the console takes a free port."""
    line = shlex.join(arguments)
    if "--rig" in arguments or re.match("rig (check|monitor)", line):
        line += " --emulate"
    line = re.sub(r"--port \d+ --no-browser", "--port 0", line)
    extras = (more for job, more in CUT_SHORT.items() if f"{line} ".startswith(f"{job} "))
    return shlex.split(" ".join([line, *extras]))


def a_stopped_run():
    with pimae.start("stopped.zarr", size=16, dwell_s=0.02, realtime=True) as scan:
        scan.subscribe(lambda event: isinstance(event, pimae.events.Started) and scan.stop())
        assert not scan.wait().complete


def files_to_import():
    rng = np.random.default_rng(0)
    np.savetxt("counts.csv", rng.poisson(50, (16, 16)), "%d", ",")
    histograms = scipy.sparse.csc_array(rng.poisson(0.05, (72 * 88, 64)).astype(float))
    scipy.io.savemat("spad.mat", {"spad": histograms})


def a_stream_of_tags():
    syncs, rng = np.arange(6500) * 25_000, np.random.default_rng(0)
    save_tags({1: rng.choice(syncs, 900) + 7000, 2: syncs, 3: syncs[::100]}, "stream.npz")


def scans_of_two_objects():
    rng = np.random.default_rng(0)
    for name, half_axes_m in {"mug": (0.04, 0.04, 0.06), "lens": (0.05, 0.01, 0.05)}.items():
        Path("my-objects", name).mkdir(parents=True)
        for number in range(5):
            points = rng.normal(size=(300, 3))
            points *= half_axes_m / np.linalg.norm(points, axis=1, keepdims=True)
            points[:, 1] = 1 - abs(points[:, 1])  # the side that faces the scanner
            np.save(f"my-objects/{name}/{number}.npy", points)


READERS_OWN_FILES = {
    "docs/how-to/channels-and-tags.md": a_stream_of_tags,
    "docs/how-to/console.md": lambda: write_rig(rig_file()),
    "docs/how-to/import.md": files_to_import,
    "docs/how-to/objects.md": scans_of_two_objects,
    "docs/how-to/scan.md": a_stopped_run,
}
FOLLOWED_BELOW = ("docs/how-to/own-device.md", "docs/how-to/python.md", "docs/tutorial.md")


def commands_of(name):
    blocks = BLOCK.finditer(PAGES[name].read_text("utf-8"))
    lines = command_lines("".join(each["text"] for each in blocks if each["language"] == "sh"))
    return [" ".join(words) for words in lines]


WITH_COMMANDS = [n for n in PAGES if any(line.startswith("pimae ") for line in commands_of(n))]


@pytest.mark.parametrize("name", [name for name in WITH_COMMANDS if name not in FOLLOWED_BELOW])
def test_a_page_can_be_followed(name):
    if name in READERS_OWN_FILES:
        READERS_OWN_FILES[name]()
    follow(PAGES[name], amended)  # fails at the first command that does


def test_the_tutorial_makes_the_pictures_that_it_shows():
    follow(PAGES["docs/tutorial.md"])
    shown = re.findall(r"\(pictures/(.+?)\.webp\)", PAGES["docs/tutorial.md"].read_text("utf-8"))
    assert shown
    assert all(Path(f"{name}.png").exists() for name in shown)
    assert pimae.Run("rehearsal.zarr").header.source == "emulators"


def test_the_documented_own_device_sees_its_scene():
    follow(PAGES["docs/how-to/own-device.md"])  # it is no hardware, so it needs no emulator
    run = pimae.Run("run.zarr")
    assert run.header.devices == {"scanner": "file mirror", "detector": "file counter"}
    assert (run.frame().counts == [0] * 4 + [50] * 4).all()


def test_the_documented_python_gives_what_its_comments_say():
    _, names = follow(PAGES["docs/how-to/python.md"])
    assert names["result"].intensity.shape == names["filled"].intensity.shape == (48, 48)
    assert names["profile"].dims == ("frame", "x")
    assert not names["unfinished"].complete


def test_no_command_is_passed_over():
    lines = [line for name in PAGES for line in commands_of(name)]
    assert [line for line in lines if not line.startswith(("pimae ", *LEFT_TO_CI))] == []
