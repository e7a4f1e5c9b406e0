import json
import re
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rigs import DETECTORS, SCANNERS, rig_file, write_rig

import pimae
from pimae.cli import main
from pimae.core import units
from pimae.core.rig_file import RigFile


def test_the_main_job(cli):
    assert "100 pixels scanned" in cli(
        "acquire", "--pattern", "random90", "--scene", "T", "--seed", 0
    )
    assert "PSNR" in cli("reconstruct", "run.zarr")
    cli("export", "run.zarr", "result.npz")
    shapes = {name: array.shape for name, array in np.load("result.npz").items() if array.ndim}
    layers = ["counts", "mask", "exposure_s", "intensity", "intensity_std"]
    assert shapes == dict.fromkeys(layers, (1, 32, 32))
    facts = json.loads(cli("info", "run.zarr", "--json"))
    assert (facts["settings"]["seed"], facts["format_version"], facts["visits"]) == (0, 3, 100)
    assert len(facts["reconstructions"]["001-pimae"]["stages"][0]["weights_sha256"]) == 64
    assert "demo.png" in cli("demo")


@pytest.mark.parametrize("words", ["--help", "acquire --pattern random90", "pattern"])
def test_torch_is_loaded_only_when_needed(words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "pimae", *words.split()],
        capture_output=True,
        text=True,
        check=True,
    )
    modules = set(re.findall(r"\| +(\S+)$", done.stderr, re.M))
    assert "click" in modules
    assert "torch" not in modules
    assert words != "--help" or "numpy" not in modules


def every_command(group=main):
    for command in group.commands.values():
        yield command
        if isinstance(command, click.Group):
            yield from every_command(command)


def test_every_command_has_an_example_and_every_option_a_help():
    for command in every_command():
        assert "Example:" in command.help
        assert not command.get_short_help_str(62).endswith("...")
        assert all(option.help for option in command.params if isinstance(option, click.Option))


def test_help_lists_every_option_and_command_once(cli):
    for name, command in main.commands.items():
        assert len(re.findall(rf"^  {name}  ", cli("--help"), re.M)) == 1
        listed = re.findall(r"^  (?:-h, )?(--[\w-]+)", cli(name, "--help"), re.M)
        flags = [each.opts[0] for each in command.params if isinstance(each, click.Option)]
        assert sorted(listed) == sorted([*flags, "--help"])


def test_libraries_keep_quiet_but_a_driver_may_warn():
    Path("noisy.py").write_text(
        "import logging, warnings, numpy\n"
        "from pimae.cli import main\n"
        "@main.command()\n"
        "def noise():\n"
        "    numpy.median([])\n"
        "    logging.getLogger('matplotlib.font_manager').warning('building a cache')\n"
        "    warnings.warn('the mirror is hot')\n"
        "main(['noise'])"
    )
    said = subprocess.run([sys.executable, "noisy.py"], capture_output=True, text=True).stderr
    assert "hot" in said
    assert not re.search("cache|numpy", said)


def test_every_public_name_exists():
    assert all(getattr(pimae, name).__doc__ for name in pimae.__all__)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("acquire --size 1000000", "too large"),
        ("acquire --size 4096 --frames 999", "too many"),
        ("acquire --size 0", "height is 0"),
        ("acquire --frames -1", "frames is -1"),
        ("acquire --dwell -5ms", "above zero"),
        ("acquire --dwell 10", "its unit"),
        ("acquire --dwell 1h --timing", "too many to time"),
        ("watch .", "not a pimae run"),
        ("experiment paper --mnist gone.npz", "no file gone.npz"),
        ("acquire --patch 0", "patch"),
        ("acquire --pattern random150", "below 100"),
        ("acquire --scene nothing.png", "no file nothing.png"),
        ("acquire --scene cluter", "did you mean 'clutter'"),
        ("acquire --sim dark_rate=5", "did you mean 'dark_rate_hz'"),
        ("acquire --roi 20,20,16", "inside the frame"),
        ("acquire --until 5%", "adaptive"),
        ("acquire --emulate", "--rig"),
        ("acquire --out missing/run.zarr", "no folder missing"),
        ("acquire --resume . --size 8", "all settings from the run"),
        ("reconstruct .", "not a pimae run"),
        ("reconstruct gone.zarr", "no run gone.zarr"),
        ("import gone.npz --out run.zarr", "no file"),
        ("pattern adaptive90", "depends on the scene"),
        ("calibrate show", "calibration.json"),
        ("points classify .", "not a pimae run"),
        ("points segment gone.ply", "no file gone.ply"),
        ("points train classify . --points 9", "64"),
        ("points train segment . --preset scanobjectnn", "choose from paper, small"),
        ("points train classify .", "no cloud files"),
        ("points simulate set.npz --size 1000000", "too large"),
        ("points simulate set.npz --pattern random150", "below 100"),
        ("train --device quantum --steps 1 --preset small", "no device"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(cli, words, cause):
    assert cause in cli(*words.split(), fails=True)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("words", "next_step"),
    [
        ("info mine", "mine.zarr"),
        ("reconstruct mien.zarr", "mine.zarr"),
        ("import count.csv --out new.zarr", "counts.csv"),
        ("import mine.zarr --out new.zarr", "pimae reconstruct"),
        ("import counts.xlsx --out new.zarr", "CSV"),
        ("import cloud.ply --out new.zarr", "pimae points"),
        ("rig check", "pimae rig init"),
        ("acquire --calibration gone.json", "pimae calibrate"),
        ("acquire --sim lag=0", "mean 'mirror_lag_s'"),
        ("acquire --roi 1,1,4,4", "8,16,32x48"),
    ],
)
def test_a_slip_is_answered_with_the_next_step(cli, words, next_step):
    Path("mine.zarr/visits").mkdir(parents=True)
    for name in ("mine.zarr/zarr.json", "mine.png", "counts.csv", "counts.xlsx", "cloud.ply"):
        Path(name).touch()
    assert next_step in cli(*words.split(), fails=True)


@given(
    st.floats(1e-3, 1e3), st.sampled_from([("ns", 1e-9), (" MS", 1e-3), ("µs", 1e-6), ("min", 60)])
)
def test_times_as_typed(value, unit):
    assert units.parse_seconds(f"{value}{unit[0]}") == pytest.approx(value * unit[1])


@pytest.mark.parametrize(
    ("scanner", "detector"), list(zip([*SCANNERS, "mirrorcle"], DETECTORS, strict=True))
)
def test_a_new_rig_file_works_once_its_blanks_are_filled(cli, scanner, detector):
    cli("rig", "init", "--scanner", scanner, "--detector", detector)
    assert "needs a value for limit" in cli("rig", "check", "--emulate", fails=True)
    values = {"limit": 0.5, **SCANNERS[scanner]}
    Path("rig.toml").write_text(
        re.sub(
            r"# (\w+) = \?",
            lambda blank: f"{blank[1]} = {values[blank[1]]}",
            Path("rig.toml").read_text(),
        )
    )
    assert "counts a second" in cli("rig", "check", "--emulate")
    assert (
        cli(
            "rig", "monitor", "--emulate", "--readings", 2, "--dwell", "10ms", "--at", 0.1, -0.2
        ).count("/s")
        == 2
    )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("bias_v", "bais_v", "did you mean 'bias_v'"),
        ("limit", "limt", "did you mean 'limit'"),
        ("[detector]", "[detecter]", "did you mean 'detector'"),
        ("mirrorcle", "mirrorcl", "did you mean 'mirrorcle'"),
        ("filter_hz = 500", "", "needs a value for filter_hz"),
        ("= 0.5", '= "0.5"', "without quotes"),
        ("= 0.5", "= 0,5", "not valid TOML"),
        ("= 0.5", "= nan", "a number"),
    ],
)
def test_mistakes_in_a_rig_file_are_named(old, new, cause):
    path = Path(write_rig(rig_file()))
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(pimae.InputError, match=cause):
        pimae.acquire(rig=path, emulate=True)


def test_a_rig_file_as_windows_saves_it():
    path = Path(write_rig(rig_file()))
    clean = RigFile.load(path)
    path.write_text(
        path.read_text().replace("bias_v = 80", "Bias_V = 80.0").replace("[scanner]", "[Scanner]"),
        "utf-8-sig",
        newline="\r\n",
    )
    assert RigFile.load(path) == clean


@pytest.mark.parametrize(
    ("module", "words", "install"),
    [
        ("h5py", "import scan.h5 --out run.zarr", "pip install h5py"),
        ("h5py", "points evaluate scan.h5", "pip install h5py"),
        ("ptufile", "import scan.ptu --out run.zarr", "pip install ptufile"),
        ("laspy", "info scan.laz", 'pip install "laspy[lazrs]"'),
        ("zmq", "rig check --emulate", "pip install pyzmq"),
    ],
)
def test_a_missing_extra_names_its_install_command(cli, monkeypatch, module, words, install):
    for name in re.findall(r"scan\.\w+", words):
        Path(name).write_bytes(b"\x89HDF")
    write_rig(rig_file(detector="idq-id900"))
    monkeypatch.setitem(sys.modules, module, None)
    assert install in cli(*words.split(), fails=True)


def test_like_things_have_like_flags():
    seen = {}
    for command in every_command():
        for option in command.params:
            seen.setdefault(option.opts[0], set()).add(option.type.name)
    kinds = {flag: names for flag, names in seen.items() if flag.startswith("--")}
    # Training's --from may be the word `shipped`, and its --resume needs no name.
    assert {flag for flag, names in kinds.items() if len(names) > 1} == {
        "--detector",
        "--from",
        "--resume",
    }


def test_torch_running_out_of_memory_gets_one_message(cli, monkeypatch):
    import torch

    monkeypatch.setattr(
        "pimae.training.images.train", lambda **given: torch.empty(2**60, dtype=torch.int8)
    )
    assert "too little memory" in cli("train", fails=True)


def test_all_blanks_of_a_table_are_named_at_once_and_a_rehearsal_says_so(cli):
    cli("rig", "init")
    assert "limit, bias_v, max_difference_v, filter_hz" in cli("rig", "check", fails=True)
    write_rig(rig_file())
    assert "no real device" in cli("rig", "check", "--emulate")


@pytest.mark.parametrize(
    "words",
    ["train --out w.safetensors", "points train pretrain x.npz --out w.safetensors", "compare"],
)
def test_long_work_does_not_begin_in_a_read_only_folder(cli, monkeypatch, words):
    def refuse(path):  # not chmod, which does not bind a superuser
        raise PermissionError(13, "Permission denied")

    Path("x.npz").write_bytes(b"")
    monkeypatch.setattr(Path, "touch", refuse)
    assert re.search("cannot write .*: Permission denied", cli(*words.split(), fails=True))
    assert [path.name for path in Path().iterdir()] == ["x.npz"]
