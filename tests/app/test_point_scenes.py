"""`objects`, `unknown` and `teach`, on scenes whose truth is known in closed form."""

import json
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import plyfile
import pytest

import pimae
from pimae.core.cloud import Cloud
from pimae.reconstruction.points.checkpoints import load_trained, save_trained
from pimae.reconstruction.points.classification import load_describer
from pimae.reconstruction.points.descriptors import descriptions
from pimae.reconstruction.points.gallery import Gallery
from pimae.reconstruction.points.training.shapes import FAMILIES, family_sighting
from pimae.sim import solids
from pimae.sim.tabletop import ring
from pimae.sim.tracing import Piece, Solid, turned

DOWN = turned(pitch=-20)
SAMPLES = Path(__file__).parents[1] / "samples"


def piece(form, centre, half):
    return Piece(form, "body", np.array(centre, float), np.diag(half))


def placed(pieces, centre, scale=1.0, yaw=0):
    turn = scale * turned(yaw)
    return [replace(p, centre=turn @ p.centre + centre, axes=turn @ p.axes) for p in pieces]


def scan(*things, side=96, seed=0, noise_m=0.002):
    """Points in metres, and each one's thing. The scanner looks down on the origin from 2 m."""
    steps, rng = np.linspace(-0.25, 0.25, side), np.random.default_rng(seed)
    rays = np.stack([*np.meshgrid(steps, steps), np.ones((side, side))]).reshape(3, -1)
    hits = Solid([*chain(*things)]).first_hits(DOWN.T @ [0, -0.1, -2] + [0, 0.2, 0], DOWN.T @ rays)
    hits[hits < 0] = np.inf
    owners = np.repeat(np.arange(len(things)), [len(each) for each in things])[hits.argmin(0)]
    met = np.isfinite(hits.min(0))
    return (rays * rng.normal(hits.min(0), noise_m))[[0, 2, 1]].T[met], owners[met]


WALL, FLOOR = [piece("box", (0, 0, 1.1), (9, 9, 0.1))], [piece("box", (0, -1, 0), (9, 1, 9))]
BENCH = [piece("box", (0, -0.02, 0), (9, 0.02, 0.45))]
BALL = [piece("ball", (-0.28, 0.1, 0.1), (0.1, 0.1, 0.1))]
LAMP = placed(solids.OBJECTS["lamp"](np.random.default_rng(0)), (0.3, 0.15, 0), 0.15)
RING = placed(ring(np.random.default_rng(0)), (0, 0.13, -0.2), 0.12, yaw=20)
BOX = placed([piece("box", (0, 0, 0), (0.1, 0.09, 0.08))], (0.08, 0.09, 0.25), yaw=30)


def assert_found(found, xyz, owners, count, tolerance=0.1):
    """The things are the first `count`."""
    assert len(found) == count
    for number in range(count):
        own = xyz[owners == number]
        thing = max(found, key=lambda each, n=number: np.sum(owners[each.indices] == n))
        assert np.mean(owners[thing.indices] == number) > 0.95
        assert thing.size_m[::2] == pytest.approx(np.ptp(own, axis=0)[::2], rel=tolerance)
        assert thing.centre_m == pytest.approx((own.min(0) + own.max(0)) / 2, abs=0.02)


@pytest.mark.parametrize(
    "room", [(WALL, FLOOR), (WALL, BENCH), (FLOOR,), (WALL,), ()], ids=lambda room: len(room)
)
def test_thin_and_partly_hidden_objects_are_found_whole(room):
    xyz, owners = scan(BALL, RING, BOX, LAMP, *room)
    found = pimae.objects(xyz)
    assert_found(found, xyz, owners, 4)
    assert [found[n].name for n in (0, 1, 3)] == ["ball", "unknown", "lamp"]


@pytest.mark.parametrize("origin", [(0, 2, 0), (5e5, 5e6, 300), (-3, -8, 1)])
def test_the_scanner_need_not_be_at_the_origin(origin):
    xyz, owners = scan(BALL, BOX, LAMP, WALL, FLOOR)
    assert_found(pimae.objects(xyz - origin), xyz - origin, owners, 3)


def test_stray_returns_and_a_bowed_wall_make_no_objects():
    xyz, owners = scan(BALL, LAMP, WALL, FLOOR, side=160)
    xyz *= 1 + 0.1 * (xyz[:, :1] / xyz[:, 1:2]) ** 2
    rng = np.random.default_rng(1)
    strays = rng.choice(len(xyz), len(xyz) // 20, replace=False)
    xyz[strays] *= rng.uniform(-0.05, 1.3, (len(strays), 1))
    owners[strays] = -1
    # A stray that is a step or two from an outline looks like part of it.
    assert_found(pimae.objects(xyz), xyz, owners, 2, tolerance=0.12)


def test_a_wall_is_background_although_it_looks_rougher_than_the_floor():
    assert pimae.objects(scan(WALL, FLOOR, side=300, noise_m=0.01)[0]) == []


def test_a_raster_that_is_finer_than_its_noise_sheds_no_crumbs():
    xyz, owners = scan(BALL, RING, BOX, LAMP, WALL, FLOOR, side=450, noise_m=0.004)
    assert_found(pimae.objects(xyz), xyz, owners, 4)


def test_a_shade_that_looks_like_a_cone_stays_on_its_pole():
    shade = piece("cone", (0, 0.3, 0), (0.16, 0.11, 0.16))
    xyz, owners = scan([shade, piece("cylinder", (0, 0.1, 0), (0.012, 0.1, 0.012))], WALL, FLOOR)
    assert_found(pimae.objects(xyz), xyz, owners, 1)


def test_what_stands_before_an_object_does_not_cut_it_in_two():
    bar = [piece("box", (0, 0.05, 0.2), (0.25, 0.05, 0.05))]
    pole = [piece("cylinder", (0, 0.2, -0.2), (0.04, 0.2, 0.04))]
    xyz, owners = scan(bar, pole, WALL, FLOOR)
    assert_found(pimae.objects(xyz), xyz, owners, 2)


def test_cartons_that_are_stacked_or_touch_are_told_apart():
    lower = placed([piece("box", (0, 0, 0), (0.2, 0.05, 0.14))], (0, 0.05, 0), yaw=20)
    upper = placed([piece("box", (0, 0, 0), (0.08, 0.11, 0.04))], (-0.03, 0.21, 0), yaw=-25)
    can = [piece("cylinder", (0.27, 0.11, -0.06), (0.06, 0.11, 0.06))]
    xyz, owners = scan(lower, upper, can, FLOOR, side=160, noise_m=0.001)
    assert_found(found := pimae.objects(xyz), xyz, owners, 3)
    assert [thing.name for thing in found] == ["box", "box", "cylinder"]


def test_objects_behind_a_window_are_found():
    xyz, owners = scan(BALL, BOX, WALL, FLOOR)
    pane = xyz / xyz[:, 1:2] * np.random.default_rng(0).normal(1.2, 0.002, (len(xyz), 1))
    xyz, owners = np.r_[xyz, pane], np.r_[owners, np.full(len(pane), 9)]
    assert_found(pimae.objects(xyz), xyz, owners, 2)


def test_what_lies_behind_a_window_is_filled_in_as_the_window_is():
    run = pimae.acquire("a.zarr", timing=True, scene="window", pattern="random75", size=48, seed=1)
    vertex = plyfile.PlyData.read(pimae.export(pimae.reconstruct(run), "a.ply"))["vertex"]
    pane, net, wall = np.histogram(vertex["y"], [1.9, 2.1, 3.6, 5.1])[0] / 48**2
    assert (pane, net, wall) == pytest.approx((1, 0.5, 1), abs=0.06)


def test_a_shape_that_no_photon_saw_is_no_object():
    xyz, owners = scan(BALL, BOX, WALL, FLOOR)
    assert_found(pimae.objects(Cloud(xyz, {"measured": owners != 1})), xyz, owners, 1)


@pytest.mark.parametrize(
    "xyz",
    [
        *(scan(*room, side=48)[0] for room in ((WALL,), (FLOOR,), (WALL, FLOOR), (WALL, BENCH))),
        np.empty((0, 3)),
        np.ones((99, 3)),
        np.eye(3),
    ],
    ids=len,
)
def test_an_empty_scene_gives_an_empty_list(xyz):
    assert pimae.objects(xyz) == []


@pytest.mark.parametrize("seed", range(8))
def test_any_cloud_gets_an_answer(seed):
    rng = np.random.default_rng(seed)
    xyz = rng.normal(size=(rng.choice([20, 300]), 3)) * rng.choice([0, 1e-6, 1, 1e6], 3) + seed
    for thing in pimae.objects(xyz.repeat(rng.choice([1, 5]), 0)):
        assert np.isfinite([thing.probability, *thing.centre_m, *thing.size_m]).all()


@pytest.mark.parametrize(("yaw", "roll"), [(0, 0), (12, 0), (30, 0), (-40, 0), (25, 20)])
def test_a_carton_that_stands_askew_is_measured_along_its_own_sides(yaw, roll):
    turn = turned(yaw) @ turned(roll=roll)
    half_m = np.array([0.16, 0.07, 0.1])
    centre = np.array([0, np.abs(turn[1]) @ half_m, 0])
    xyz, _ = scan([Piece("box", "body", centre, turn * half_m)], FLOOR, side=128)
    (box,) = (thing.box for thing in pimae.objects(xyz))
    sides_m, true_axes = 2 * half_m[[0, 2, 1]], (DOWN @ turn).T[[0, 2, 1]][:, [0, 2, 1]]
    assert (np.abs(box.sides_m - sides_m) < 3 * np.array(box.sides_std_m)).all()
    assert box.sides_m[::2] == pytest.approx(sides_m[::2], abs=0.015)
    assert max(box.sides_std_m[::2]) < 0.01
    assert np.abs((box.axes * true_axes).sum(1)) == pytest.approx(1, abs=0.003)


def test_a_side_that_points_along_the_beam_is_not_claimed():
    xyz, _ = scan([Piece("box", "body", np.array([0, 0.3, 0]), DOWN.T * 0.12)], WALL)
    (box,) = (thing.box for thing in pimae.objects(xyz))
    assert box.sides_m[::2] == pytest.approx((0.24, 0.24), abs=0.025)
    assert box.sides_std_m[1] > 0.1


def test_the_command_on_a_run_and_on_its_export(cli):
    run = pimae.acquire(
        "a.zarr", timing=True, scene="tabletop", pattern="random75", size=64, seed=4
    )
    said = cli("points", "objects", pimae.reconstruct(run).path, "--json", "--out", "found.ply")
    found = json.loads(said)["objects"]
    assert [*found[0]] == ["name", "probability", "points", "centre_m", "size_m", "box"]
    numbers = plyfile.PlyData.read("found.ply")["vertex"]["object"]
    assert np.bincount(numbers + 1)[1:].tolist() == [thing["points"] for thing in found]
    assert Path("a-objects.png").exists()
    again = pimae.objects(pimae.export("a.zarr", "a.ply"))
    assert [thing.name for thing in again] == [thing["name"] for thing in found]
    assert "found.ply" in cli("points", "objects", "a.ply", "--out", "found.ply", fails=True)


OWN = {
    "stairs": [piece("box", (0, h, 2 * h - 0.1), (0.1, h, 0.03)) for h in (0.03, 0.06, 0.09)],
    "cross": [
        piece("box", (0, 0.15, 0), half) for half in ((0.03, 0.15, 0.03), (0.15, 0.03, 0.03))
    ],
    "dumbbell": [
        *(piece("ball", (x, 0.06, 0), (0.06,) * 3) for x in (-0.13, 0.13)),
        piece("box", (0, 0.06, 0), (0.13, 0.02, 0.02)),
    ],
}


def alone(name, yaw):
    return scan(placed(OWN[name], (0, 0, 0), 2.2, yaw), WALL, side=56, seed=abs(yaw))[0]


@pytest.fixture
def scans():
    for name in OWN:
        Path("scans", name).mkdir(parents=True)
        for yaw in (-50, -25, 0, 25, 50):
            np.save(f"scans/{name}/{yaw}.npy", alone(name, yaw))
    return "scans"


def test_five_scans_teach_classify_and_objects(cli, scans):
    answer = json.loads(cli("points", "classify", "scans/cross/25.npy", "--json", "--no-figure"))
    assert answer["name"] == "unknown"
    assert answer["probability_known"] < 0.5
    assert sum(answer["probabilities"]) == pytest.approx(1)
    cli("points", "teach", scans, "--out", weights := "mine.safetensors")
    assert [pimae.classify(alone(name, 37), weights=weights).name for name in OWN] == [*OWN]
    things = (placed(OWN[n], (x, 0, 0), yaw=-12) for n, x in (("cross", 0), ("dumbbell", 0.33)))
    found = pimae.objects(scan(BALL, *things, WALL, FLOOR, side=128)[0], weights=weights)
    assert [thing.name for thing in found] == ["unknown", "cross", "dumbbell"]
    assert (
        json.loads(cli("points", "evaluate", scans, "--weights", weights, "--json"))["accuracy"]
        == 1
    )
    assert weights in cli("points", "teach", scans, "--out", weights, fails=True)


def test_a_class_of_unlike_things_does_not_take_in_most_strangers():
    rng = np.random.default_rng(0)
    clouds = [family_sighting(FAMILIES + number, rng).seen for number in range(40)]
    described = descriptions(describer := load_describer(None, "cpu"), clouds)
    gallery = Gallery.taught(describer, described[:10], np.arange(10) % 2)
    assert np.mean(gallery.judge_descriptions(described[10:])[1] < 0) > 0.7


def test_a_scan_in_the_wrong_folder_is_pointed_out(scans, caplog):
    Path("scans/cross/0.npy").rename("scans/stairs/misplaced.npy")
    pimae.teach(scans)
    assert "misplaced.npy looks more like the scans of cross" in caplog.text
    Path("scans/cross").rename("scans/Unknown")
    with pytest.raises(pimae.InputError, match="fits no class"):
        pimae.teach(scans, "other.safetensors")


def test_a_trained_classifier_says_unknown_and_an_older_one_can_learn_to(scans, caplog):
    new = pimae.train_points("classify", scans, epochs=1, points=64, batch_size=16).weights
    save_trained(old := Path("old.safetensors"), replace(load_trained(new), gallery=None))
    ball, cross = scan(BALL)[0], alone("cross", 10)
    assert pimae.classify(ball, weights=old).known
    assert "call nothing unknown" in caplog.text
    for weights in (new, pimae.teach(scans, "mended.safetensors", start=old)):
        answer = pimae.classify(ball, weights=weights)
        assert answer.name == "unknown"
        assert answer.logits == pytest.approx(pimae.classify(ball, weights=old).logits)
        assert pimae.classify(cross, weights=weights, cut_background=True).known


def test_pretraining_on_generated_shapes_makes_weights_to_teach_from(cli, scans):
    cli("points", "train-shapes", "--steps", 2, "--batch", 4, "--out", "raw.safetensors")
    taught = load_trained(pimae.teach(scans, start="raw.safetensors"))
    assert taught.vocabulary.classes == ("cross", "dumbbell", "stairs")
    assert taught.training["steps"] == 2


def test_training_on_generated_heaps_makes_a_separator(cli):
    cli("points", "train-scenes", "--steps", 2, "--batch", 1, "--out", "raw.safetensors")
    assert load_trained(Path("raw.safetensors"), "separator").training["steps"] == 2


def test_a_stranger_has_no_known_parts_unless_its_category_is_given(caplog):
    xyz, owners = scan(placed(RING, (0, 0.1, 0.4), 2), WALL, side=64)
    answer = pimae.segment(xyz)
    assert answer.category == "unknown"
    assert np.mean(answer.parts[owners == 0] == answer.part_names.index("unknown")) > 0.9
    assert "--category" in caplog.text
    assert "unknown" not in pimae.segment(xyz, category="ball").part_names


def test_taught_weights_version_1():
    expected = np.load(SAMPLES / "taught-weights-1.npz")
    answer = pimae.classify(expected["points"], weights=SAMPLES / "taught-weights-1.safetensors")
    assert answer.classes == ("rod", "disc")
    assert answer.logits == pytest.approx(expected["logits"], abs=0.05)
    assert answer.probability_known == pytest.approx(expected["probability_known"], abs=0.02)
