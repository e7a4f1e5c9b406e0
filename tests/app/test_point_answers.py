import json
import re
from pathlib import Path

import numpy as np
import plyfile
import pytest
import torch
from scipy.spatial.distance import cdist

import pimae
from pimae.points.clouds import load_cloud_set
from pimae.reconstruction.learning.weights import shipped
from pimae.reconstruction.points.architecture import SIZES
from pimae.reconstruction.points.checkpoints import Trained, load_trained, save_trained
from pimae.reconstruction.points.completion import chamfer_distance
from pimae.reconstruction.points.foreground import foreground
from pimae.reconstruction.points.models import Autoencoder
from pimae.reconstruction.points.training.setup import choose_preset, choose_start, new_model
from pimae.reconstruction.points.training.shapes import VOCABULARY
from pimae.sim import solids


@pytest.fixture(scope="module")
def chair(tmp_path_factory):
    path = tmp_path_factory.mktemp("chair") / "chair.zarr"
    run = pimae.acquire(path, timing=True, scene="chair", pattern="random75", size=48, seed=3)
    return pimae.reconstruct(run).path


def room(wall=True, floor=False):
    """A ball 1.4 m away, in a field of 48 x 48 beams, and which of them meet it."""
    x, z = np.meshgrid(*[np.linspace(-0.2, 0.2, 48)] * 2)
    rays = np.stack([x, np.ones_like(x), z], -1).reshape(-1, 3)
    with np.errstate(invalid="ignore"):
        squared = (rays**2).sum(1)
        ball = (1.4 - np.sqrt(1.4**2 - squared * (1.4**2 - 0.15**2))) / squared
    behind = 2 / (1 + 0.5 * rays[:, 0]) if wall else np.full(len(rays), np.nan)
    if floor:
        behind = np.where(rays[:, 2] < 0, np.minimum(behind, -0.2 / rays[:, 2]), behind)
    y = np.fmin(ball, behind) + np.random.default_rng(0).normal(0, 0.002, len(rays))
    return (rays * y[:, None])[np.isfinite(y)], np.isfinite(ball)[np.isfinite(y)]


@pytest.mark.parametrize("scene", [{}, {"floor": True}, {"wall": False}], ids=str)
def test_the_background_is_cut_where_there_is_one(scene):
    xyz, on_ball = room(**scene)
    kept = foreground(xyz)
    assert not kept[~on_ball].any()
    assert kept[on_ball].mean() > 0.97


@pytest.mark.parametrize("name", ["box", "cylinder", "cone"])
@pytest.mark.parametrize("seed", range(6))
def test_an_object_that_reaches_the_rim_is_not_background(name, seed):
    rng = np.random.default_rng(seed)
    x, z = np.meshgrid(*[np.linspace(-0.2, 0.2, 64)] * 2, sparse=True)
    seen = solids.render(solids.posed(name, rng), x, z, 2.0)
    rays = np.stack(np.broadcast_arrays(x, 1.0, z), -1)
    ranges_m = seen.range_m + rng.normal(0, 0.003, seen.range_m.shape)
    xyz = rays * (ranges_m / np.linalg.norm(rays, axis=2))[..., None]
    xyz, on_object = xyz[20:].reshape(-1, 3), seen.part[20:].ravel() >= 0
    kept = foreground(xyz)
    assert not kept[~on_object].any()
    assert kept[on_object].mean() > 0.9


def test_a_bench_is_cut_although_the_wall_shows_beyond_its_edge():
    xyz, on_ball = room(floor=True)
    rays, beyond = xyz / xyz[:, 1:2], ~on_ball & (xyz[:, 1] > 1.6)
    xyz[beyond] = 3 * rays[beyond]
    kept = foreground(xyz)
    assert not kept[~on_ball].any()
    assert kept[on_ball].mean() > 0.97


def test_a_board_is_cut_although_the_wall_shows_above_it():
    xyz, on_ball = room()
    rays = xyz / xyz[:, 1:2]
    xyz[~on_ball] = (rays * np.where(rays[:, 2:] > 0.13, 2.5, 1.7))[~on_ball]
    assert (foreground(xyz) == on_ball).mean() > 0.99


def test_a_bare_wall_is_left_whole():
    xyz, _ = room()
    assert foreground(xyz / xyz[:, 1:2]).all()


def test_a_run_and_its_export_get_the_same_answer(cli, chair):
    answer = json.loads(cli("points", "classify", chair, "--json"))
    assert answer["name"] == answer["classes"][answer["class"]] == "chair"
    assert Path("chair-class.png").exists()
    exported = pimae.classify(pimae.export(chair, "chair.ply"))
    assert exported.logits == pytest.approx(answer["logits"], abs=1e-4)
    assert len(exported.xyz) < len(pimae.classify(chair, cut_background=False).xyz) / 2


def test_every_point_gets_a_part(cli, chair):
    said = cli("points", "segment", chair)
    number = {name: int(part) for part, name in re.findall(r"part (-?\d+) \((\w+)\)", said)}
    assert set(number) == {"background", "seat", "back", "leg"}
    vertex = plyfile.PlyData.read("chair-parts.ply")["vertex"]
    assert (vertex["part"][vertex["y"] > 1.95] == -1).all()
    leg, seat, back = (
        vertex["z"][vertex["part"] == number[p]].mean() for p in ("leg", "seat", "back")
    )
    assert leg < seat < back
    assert "did you mean 'chair'" in cli(
        "points", "segment", chair, "--category", "chiar", fails=True
    )


def test_completion_keeps_all_of_the_export_and_never_looks_at_the_truth(cli, chair):
    said = cli("points", "complete", chair)
    seen_mm, measured_mm, _ = map(float, re.findall(r"([\d.]+) mm", said))
    assert seen_mm < measured_mm
    assert "--truth" in cli("points", "complete", pimae.export(chair, "bare.ply"))
    bare, first, second = (
        plyfile.PlyData.read(f"{name}.ply")["vertex"].data
        for name in ("bare", "chair-completed", "bare-completed")
    )
    for name in first.dtype.names:
        np.testing.assert_array_equal(first[name], second[name])
    for name in bare.dtype.names:
        np.testing.assert_array_equal(first[name][first["hidden"] == 0], bare[name])
    assert (first["y"][first["predicted"] == 0] == bare["y"][bare["measured"] == 1]).all()


def test_completion_refuses_weights_that_it_cannot_use(cli, chair):
    save_trained(Path("masked.safetensors"), Trained(Autoencoder(SIZES["small"])))
    said = cli("points", "complete", chair, "--weights", "masked.safetensors", fails=True)
    assert "cannot predict a hidden side" in said
    assert not list(Path().glob("*completed*"))


@pytest.mark.parametrize("kind", ["segmenter", "pretrained"])
def test_the_shipped_heads_have_the_describers_backbone(kind):
    describer, head = (load_trained(shipped("describer"), k).model for k in ("describer", kind))
    assert head.kind == kind
    for name, tensor in describer.backbone.state_dict().items():
        assert torch.equal(head.state_dict()[f"backbone.{name}"], tensor)


def test_fine_tuning_keeps_the_shipped_segmenters_head_for_the_same_labels():
    preset = choose_preset("segment", "small", None)
    origin, size = choose_start("segmenter", "shipped", None, preset)
    fresh = new_model("segmenter", size, VOCABULARY, origin, 0).model
    assert torch.equal(fresh.head[-1].weight, origin.model.head[-1].weight)


def test_taught_weights_have_no_parts_for_their_classes(cli, chair):
    for name in "ab":
        Path("set", name).mkdir(parents=True)
        np.save(f"set/{name}/0.npy", np.random.default_rng(ord(name)).random((99, 3)))
    said = cli("points", "segment", chair, "--weights", pimae.teach("set"), fails=True)
    assert "holds describer weights, but segmenter weights are needed" in said


def test_completion_adds_the_back_of_a_ball_and_nothing_where_beams_passed(cli):
    xyz, on_ball = room()
    np.save("room.npy", xyz)
    cli("points", "complete", "room.npy")
    vertex = plyfile.PlyData.read("room-completed.ply")["vertex"].data
    added = np.c_[vertex["x"], vertex["y"], vertex["z"]][vertex["predicted"] == 1]
    ball = np.random.default_rng(0).normal(size=(4000, 3))
    ball = [0, 1.4, 0] + 0.15 * ball / np.linalg.norm(ball, axis=1, keepdims=True)
    whole = np.r_[xyz[on_ball], added]
    assert chamfer_distance(whole, ball) < 0.5 * chamfer_distance(xyz[on_ball], ball)
    assert np.hypot(added[:, 0] / added[:, 1], added[:, 2] / added[:, 1]).max() < 0.108 + 0.015


def test_chamfer_distance_agrees_with_brute_force():
    first, second = np.split(np.random.default_rng(0).random((90, 3)), [30])
    gaps = cdist(first, second)
    expected = (gaps.min(0).mean() + gaps.min(1).mean()) / 2
    assert chamfer_distance(first, second) == pytest.approx(expected)


def test_the_shipped_weights_on_unseen_solids(cli):
    cli(
        "points",
        "simulate",
        "new.npz",
        "--count",
        36,
        "--pattern",
        "random75",
        "--size",
        48,
        "--seed",
        7,
    )
    classes, parts = (
        json.loads(cli("points", "evaluate", "new.npz", "--weights", kind, "--votes", 0, "--json"))
        for kind in ("classifier", "segmenter")
    )
    assert classes["accuracy"] >= 0.9
    assert parts["instance_miou"] >= 0.8


@pytest.mark.parametrize(
    ("xyz", "cause"),
    [
        (np.ones((10, 3)), "has 10 points"),
        (np.full((99, 3), np.nan), "has 0 points"),
        (np.ones((99, 3)), "in one place"),
        (np.r_[np.eye(3).repeat(30, 0), [[3.4e38] * 3]], "mark missing points"),
        (np.ones((99, 2)), r"shape \(n, 3\)"),
    ],
)
def test_a_hopeless_cloud_is_refused(xyz, cause):
    with pytest.raises(pimae.InputError, match=cause):
        pimae.classify(xyz)


def test_the_shipped_weights_own_up_to_their_limits(chair, caplog):
    pimae.classify(chair)
    assert "know only" not in caplog.text
    pimae.classify(room()[0])
    assert "know only nine" in caplog.text


def test_a_set_of_exports_is_cut_as_its_runs_are(chair):
    Path("set/chair").mkdir(parents=True)
    pimae.export(chair, "set/chair/a.ply")
    member = load_cloud_set(Path("set")).specimens[0].read()
    assert member.xyz == pytest.approx(pimae.classify(chair).xyz)


def test_beams_without_a_return_do_not_hide_the_background():
    xyz, on_ball = room()
    xyz[100:110] = 0
    assert not foreground(xyz)[~on_ball].any()
