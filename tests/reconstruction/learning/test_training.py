from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from systems import torchrun

import pimae
from pimae.reconstruction.intensity.training.judge import Judge
from pimae.reconstruction.intensity.training.presets import PRESETS
from pimae.reconstruction.intensity.training.user_data import Measured, UserData
from pimae.reconstruction.learning import loop
from pimae.reconstruction.learning.optimiser import Recipe, _orthogonalised
from pimae.reconstruction.learning.weights import load_tensors, save_tensors, shipped
from pimae.sim.random_scenes import cluttered, target
from pimae.training.data import read_items
from pimae.training.images import train

TINY = {"preset": "small", "steps": 6, "batch_size": 2, "device": "cpu"}


@pytest.fixture(autouse=True)
def one_batch_for_validation(monkeypatch):
    """A short training validates after every step, which would take most of its time."""
    monkeypatch.setattr("pimae.training.images._VALIDATIONS", 1)


def tensors(path):
    return load_tensors(Path(path), "intensity").tensors


def test_resuming_is_exact(monkeypatch):
    train(out=Path("whole.safetensors"), **TINY)
    real_step, calls = loop._step, iter(range(99))

    def interrupted(*arguments):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return real_step(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(loop, "_step", interrupted)
        train(**TINY)
    with pytest.raises(pimae.InputError, match="--resume"):
        train(**TINY)
    with pytest.raises(pimae.InputError, match="seed = 0, not 1"):
        train(**TINY, seed=1, resume=True)
    train(**TINY, resume=True, workers=2)  # which make the same batches
    assert Path("weights.safetensors").read_bytes() == Path("whole.safetensors").read_bytes()
    assert not Path("weights.checkpoint").exists()
    assert Path("weights.png").exists()


def make_data(kind):
    rng = np.random.default_rng(0)
    if kind == "pictures":
        Path("pictures").mkdir()
        for name in ("a.png", "b.JPG", "c.tif"):
            Image.fromarray((100 * cluttered(rng, 80)[:70]).clip(0, 255).astype(np.uint8)).save(
                f"pictures/{name}"
            )
        return "pictures"
    if kind == "npz":
        digits = np.array([100 * target(rng, 28) for _ in range(20)]).astype(np.uint8)
        np.savez("digits.npz", x_train=digits, y_train=np.arange(20), x_test=digits[:2])
        return "digits.npz"
    return pimae.acquire(pattern=kind, size=48, scene="clutter", seed=0).path


@pytest.mark.parametrize("kind", ["pictures", "npz", "raster", "random75"])
def test_fine_tuning_that_does_harm_hands_back_what_it_began_with(kind, cli):
    harsh = ("--steps", 2, "--batch", 2, "--rate", 0.05)
    assert "weights that it began with" in cli(
        "train", make_data(kind), "--from", "shipped", *harsh
    )
    before, after = tensors(shipped("intensity")), tensors("weights.safetensors")
    assert all(torch.equal(before[name], after[name]) for name in before)


@pytest.mark.parametrize(("share", "is_kept"), [(0.997, False), (0.97, True)])
def test_a_sure_but_slight_gain_is_not_worth_new_weights(share, is_kept):
    errors = iter([torch.ones(64, 64), torch.full((64, 64), share)])
    judge = Judge(SimpleNamespace(squared_errors=lambda group: next(errors)), [None])
    assert (judge() < 1) == is_kept


def test_fine_tuning_that_helps_is_kept():
    start = train(out="raw.safetensors", **TINY | {"steps": 1}).weights
    run = pimae.acquire(pattern="raster", size=128, scene="wall", dwell_s=1e-4, seed=0)
    outcome = train(run.path, start=start, steps=8, batch_size=2, learning_rate=3e-3)
    assert "which is kept" in str(outcome)
    truth = run.truth()["intensity"]
    before, after = (
        np.std(pimae.reconstruct(run, weights=weights).reconstruction().intensity - truth)
        for weights in (start, outcome.weights)
    )
    assert after < before


@pytest.mark.parametrize(("photons", "contrast"), [(4, 0), (300, 0.2)])
def test_a_scan_alone_gives_unbiased_and_independent_targets(photons, contrast):
    rng = np.random.default_rng(0)
    speckle = rng.gamma(contrast**-2, contrast**2, (64, 64)) if contrast else np.ones((64, 64))
    frame = pimae.Frame(rng.poisson(photons * speckle), rng.random((64, 64)) < 0.5)
    for example in UserData([Measured(frame, contrast)]).trials(rng)[0]:
        shown, hidden = example.mask, frame.mask & ~example.mask
        assert (np.isfinite(example.noise) == frame.mask).all()
        for part in (shown, hidden):
            assert example.target[part].mean() == pytest.approx(
                example.counts[shown].mean(), rel=0.15
            )
        assert abs(np.corrcoef(example.counts[shown], example.target[shown])[0, 1]) < 0.1
        scatter = example.target[shown].var() / example.target[shown].mean()
        assert scatter == pytest.approx(example.noise[shown].mean(), rel=0.15)


def test_photographs_join_the_generated_scenes():
    train(out="without.safetensors", **TINY | {"steps": 1})
    train(photographs=make_data("pictures"), **TINY | {"steps": 1})
    recipes = (
        load_tensors(Path(f"{name}.safetensors"), "intensity").header["training"]
        for name in ("without", "weights")
    )
    assert [each["photographs"].split(",")[0] for each in recipes] == ["10", "13"]
    with pytest.raises(pimae.InputError, match="64 pixels"):
        train(out="small.safetensors", photographs=make_data("npz"), **TINY)


@pytest.mark.parametrize("preset", ["small", "depth"])
def test_training_lowers_the_validation_loss(preset):
    history = train(preset=preset, steps=20, batch_size=4, learning_rate=2e-3).history
    assert history.validation_loss[-1] < history.validation_loss[0]


def test_the_papers_preset_trains_and_reconstructs(cli):
    cli("train", make_data("npz"), "--preset", "paper", "--steps", 1, "--batch", 1)
    assert tensors("weights.safetensors")[
        "iterations.0.encoder.blocks.5.attn.qkv.weight"
    ].shape == (
        384,
        128,
    )
    assert np.isfinite(
        pimae.fill(np.ones((40, 50)), np.eye(40, 50), weights="weights.safetensors").intensity
    ).all()


@pytest.mark.parametrize("preset", ["small", "depth", "speckle"])
def test_training_runs_under_bf16(preset, monkeypatch):
    monkeypatch.setattr(loop, "has_fast_bf16", lambda device: True)
    train(preset=preset, steps=2, batch_size=1, device="cpu")
    trained = load_tensors(Path("weights.safetensors"), PRESETS[preset].kind).tensors
    outputs = [each for name, each in trained.items() if name.endswith("head.output.weight")]
    assert min(each.abs().max() for each in outputs) > 0


def test_the_schedule_and_the_orthogonal_step():
    recipe = Recipe(100, 1, learning_rate=1, warmup_share=0.2)
    assert [recipe.rate_at(step) for step in (9, 20, 60, 100)] == pytest.approx([0.5, 1, 0.5, 0])
    singular = torch.linalg.svdvals(
        _orthogonalised(torch.randn(40, 12, generator=torch.manual_seed(0)) * 7)
    )
    assert ((singular > 0.6) & (singular < 1.25)).all()


def test_two_processes_train_together():
    assert (
        torchrun(
            "train", "--preset", "small", "--steps", "6", "--batch", "4", "--device", "cpu"
        ).count("saved")
        == 1
    )
    train(out=Path("alone.safetensors"), **TINY)  # the very batches of rank 0
    together, alone = tensors("weights.safetensors"), tensors("alone.safetensors")
    assert not torch.equal(
        together["iterations.0.head.output.weight"], alone["iterations.0.head.output.weight"]
    )


def test_two_processes_share_runs():
    runs = [str(pimae.acquire(f"{number}.zarr", size=8).path) for number in range(3)]
    torchrun("reconstruct", *runs, "--no-figure")
    assert [list(pimae.Run(run).reconstructions()) for run in runs] == [["001-pimae"]] * 3


def test_the_papers_study_shows_that_the_pattern_matters(cli, monkeypatch):
    monkeypatch.setattr("pimae.studies.paper._LETTERS", "AKOS")
    table = cli("experiment", "paper", "--mnist", make_data("npz"), "--steps", 1).splitlines()
    told, plain = (np.array(line[32:].split()[:4], float) for line in (table[1], table[3]))
    assert (told[:2] == told[2:]).all()
    assert (told > plain + 0.2).all()
    assert Path("paper-study/figure.png").exists()


def test_weights_that_give_no_number_are_not_saved(monkeypatch):
    monkeypatch.setattr(loop, "_validate", lambda task: np.nan)
    with pytest.raises(pimae.PimaeError, match="diverged"):
        train(preset="small", steps=1, batch_size=1)
    assert not list(Path().iterdir())


def test_every_page_and_array_in_a_folder_is_read():
    Path("data").mkdir()
    tifffile.imwrite("data/stack.tif", np.ones((5, 8, 8), np.uint16))
    np.save("data/one.npy", np.ones((8, 8)))
    assert len(read_items([Path("data")], None)) == 6


def test_a_checkpoint_of_the_older_model_is_named_and_kept():
    header = {"format_version": 1, "kind": "checkpoint", "settings": {}}
    save_tensors(path := Path("weights.checkpoint"), {"model/old": torch.ones(1)}, header)
    with pytest.raises(pimae.InputError, match="older pimae"):
        train(**TINY, resume=True)
    assert path.exists()
