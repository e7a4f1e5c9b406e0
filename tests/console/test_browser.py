"""The page in a real browser, used as an operator would."""

import os
import re
import shutil
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import tifffile
from made_up_layer import add_to_pipeline
from matplotlib import colormaps
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import pimae
from pimae.console.server import open_session, serving
from pimae.core.units import METRES_PER_PS

PATIENCE_MS = 120_000
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "google-chrome", "chrome"))), None)
    if not found:
        give_up = pytest.fail if os.environ.get("PIMAE_REQUIRE_BROWSER") else pytest.skip
        give_up("no Chromium or Chrome is on PATH")
    # WebGL in software, for the 3D view, and nothing else through it.
    flags = ["--enable-unsafe-swiftshader", "--disable-gpu-compositing"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=found, args=[*flags, "--disable-accelerated-2d-canvas"]
        )


@pytest.fixture
def visit(browser):
    """Opens pages. None may raise an error, or ask for anything from elsewhere."""
    faults = []
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        context.on("weberror", lambda error: faults.append(error.error.stack))
        context.on("dialog", lambda dialog: faults.append(dialog.message))
        context.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        context.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))

        def opened(url):
            (page := context.new_page()).goto(url)
            expect(page.locator("#status")).not_to_have_text("Connecting…")
            return page

        yield opened
    assert faults == []


def pane(page, layer):
    return page.locator(f".pane[data-layer={layer}] canvas").first


def drag(page, locator, start, end):
    """Between places given as shares of the element, across and then down."""
    expect(locator).to_be_visible()
    box = locator.bounding_box()
    corner, size = np.array([[box["x"], box["y"]], [box["width"], box["height"]]])
    page.mouse.move(*(corner + size * start).tolist())
    page.mouse.down()
    page.mouse.move(*(corner + size * end).tolist(), steps=3)
    page.mouse.up()


def drag_box(page, first, last, side):
    """Between two pixels on the diagonal of a square frame, which lies in the pane's middle."""
    box = (canvas := pane(page, "intensity")).bounding_box()
    size = np.array([box["width"], box["height"]])
    ends = (0.5 + ((at + 0.5) / side - 0.5) * size.min() / size for at in (first, last))
    drag(page, canvas, *ends)


def picture(page, layer):
    return pane(page, layer).evaluate("canvas => canvas.toDataURL()")


def row(page, table, name):
    return page.locator(f"#{table} tr", has=page.get_by_text(name, exact=True)).locator("td")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def download(page, suffix, layer=None):
    """The file's name, and where it lies."""
    press(page, "Download…")
    if layer:
        page.locator("#export-layer").select_option(label=layer)
    with page.expect_download() as begun:
        page.get_by_role("button", name=suffix).first.click()
    return begun.value.suggested_filename, begun.value.path()


def mean_depth(page, values, column=0):
    expect(row(page, "region-values", "Depth").nth(column)).to_have_text(
        f"{np.nanmean(values):.4f} m"
    )


def go_to(page, console, address):
    page.goto(f"{console.url}#{address}")


def test_setting_up_scanning_stopping_and_losing_the_server(visit):
    session = open_session(None, None, False)
    session.draft = session.draft | {"timing": "", "scene": "chart", "size": "48"}
    with ExitStack() as server:
        page = visit(url := server.enter_context(serving(session)))
        expect(page.get_by_text("No picture yet")).to_be_visible()
        dwell = page.locator("#setup [name=dwell]")
        dwell.fill("5")
        expect(page.locator("label", has_text="Dwell")).to_contain_text("its unit")
        dwell.fill("1s")
        (scene := page.locator("#setup [name=scene]")).click()
        expect(scene).to_have_value("")  # so that the browser lists every scene
        scene.blur()
        page.get_by_label("Note").fill(MARKUP)
        expect(page.locator("#command")).to_contain_text(MARKUP)
        expect(page.locator("#expected")).to_have_text("≈ 9.6 min")
        page.get_by_label("Copy the command line").click()
        expect(page.locator("#copy")).to_have_text("Copied")
        assert re.search("--dwell 1s .*chart", page.evaluate("navigator.clipboard.readText()"))
        page.get_by_role("button", name="Start scan").dblclick()
        expect(pane(page, "intensity")).to_be_visible()
        expect(page.locator("#time-left")).to_contain_text("min left")

        page.close()
        page, other = visit(url), visit(url)
        for each in (page, other):
            expect(each.locator("#run-facts")).to_contain_text(MARKUP)
            expect(each.locator("#start")).to_be_disabled()
            expect(each.locator("#setup [name=dwell]")).to_have_value("1s")
        expect(page.locator("#mirror")).to_have_text("Mirror in use")
        other.get_by_role("link", name="Runs").click()
        other.get_by_label("Search the runs").fill("scanning")
        expect(other.locator(".card")).to_have_count(1)
        other.keyboard.press("Escape")
        expect(other.get_by_label("Search the runs")).to_have_value("")
        assert not session.state()["activity"]["stopping"]
        other.locator("#stop").click()
        expect(page.locator("#mirror")).to_have_text("Mirror parked")
        page.get_by_role("button", name="Resume").dblclick()
        expect(other.locator("#status")).to_contain_text("Scanning")
        expect(page.locator("#result")).to_be_disabled()
        expect(page.locator(".notice")).to_have_count(0)
        server.close()
        expect(page.locator("#lost")).to_be_visible()
        expect(page.locator("#shutter")).to_have_text("Shutter unknown")
    (path,) = Path().glob("*.zarr")
    assert pimae.Run(path).visit_count > 1


def test_looking_measuring_gating_and_going_closer(visit):
    run = pimae.acquire(size=32, pattern="coarse75", scene="H", timing=True, dwell_s=2e-3, seed=1)
    run = pimae.reconstruct(run, method="nearest")
    with serving(open_session(run.path, None, False)) as url:
        page = visit(url)
        expect(pane(page, "depth_m")).to_be_visible()
        pane(page, "counts").focus()
        for column in (17, 18):
            page.keyboard.press("ArrowRight")
            expect(page.locator("#cursor-place")).to_have_text(f"row 16, column {column}")
            origin = "measured" if run.frame().mask[16, column] else "inferred"
            expect(row(page, "cursor-values", "This pixel is")).to_have_text(origin)
            depth = f"{run.reconstruction().depth_m[16, column]:.4f} ±"
            expect(row(page, "cursor-values", "Depth")).to_contain_text(depth)

        low_end = page.get_by_label("Low end of Depth", exact=True)
        low_end.fill("1,6")
        low_end.press("Enter")
        expect(page.locator(".colourbar .mistake:visible")).to_contain_text("cannot read '1,6'")
        for change in (
            lambda: pane(page, "counts").press("+"),  # in another pane, as all are linked
            lambda: page.keyboard.press("0"),
            lambda: page.keyboard.press("m"),
            lambda: (
                low_end.fill("1605mm"),
                low_end.blur(),
                expect(low_end).to_have_value("1.605"),
            ),
            lambda: page.get_by_label("Colour map of Depth", exact=True).select_option("gray"),
        ):
            before = picture(page, "depth_m")
            change()
            page.evaluate("new Promise(requestAnimationFrame)")
            assert picture(page, "depth_m") != before
        (high_end := page.get_by_label("High end of Depth", exact=True)).fill("2.5")
        high_end.press("Enter")
        expect(page).to_have_url(re.compile("high.depth_m=2.5"))
        page.reload()
        expect(low_end).to_have_value("1.605")
        depth_m = run.reconstruction().depth_m
        name, file = download(page, "PNG", "Depth")
        assert name == "run-001-nearest-depth_m.png"
        grey = colormaps["gray"]((depth_m - 1.605) / (2.5 - 1.605), bytes=True)
        np.testing.assert_array_equal(Image.open(file), grey)

        page.get_by_role("button", name="Line", exact=True).click()
        drag(page, pane(page, "intensity"), (0.1, 0.3), (0.9, 0.3))
        expect(page.locator("#profile-plot .js-line").first).to_be_attached()
        page.get_by_role("button", name="3D").click()
        expect(page.locator("#cloud-plot canvas").first).to_be_visible()
        page.get_by_role("button", name="Find objects").click()
        expect(page.locator("#cloud-note")).to_contain_text(re.compile(r"\d objects?\."))
        (thing,) = pimae.objects(run)
        sizes = [f"{1000 * thing.box.sides_m[side]:,.0f}" for side in (0, 2, 1)]
        expect(page.locator("#objects tr").last.locator("td")).to_contain_text(sizes)
        page.get_by_role("button", name="3D").click()

        drag(page, page.locator("#histogram-plot .nsewdrag"), (0.05, 0.5), (0.175, 0.5))
        expect(page.locator("#result")).to_contain_text("Gated preview")
        (gate := page.get_by_label("Range gate")).fill("3m:2m")
        press(page, "Keep")
        expect(page.locator("#gate-mistake")).to_contain_text("reversed")
        gate.fill("1.3m:1.7m")
        press(page, "Keep")
        expect(page.locator("#result option:checked")).to_have_text("002-nearest, 1.3 to 1.7 m")
        press(page, "Reconstruct…")
        page.get_by_label("Method").select_option("smooth")
        press(page, "Reconstruct")
        expect(page.locator("#result option:checked")).to_have_text("003-smooth, 1.3 to 1.7 m")
        assert pimae.Run(run).details()["gate_m"] == [1.3, 1.7]
        press(page, "Clear the gate")
        expect(page.locator("#result option:checked")).to_have_text("001-nearest")

        page.get_by_role("button", name="Box", exact=True).click()
        drag_box(page, 4, 12, 32)
        press(page, "Zoom into box")
        drag_box(page, 8, 23, 32)
        pane(page, "intensity").dblclick()
        expect(page.locator("#region-name")).to_contain_text("16×16")  # noqa: RUF001
        expect(page.locator("#command")).to_contain_text("--zoom 8,8,16x16")
        page.get_by_label("Size").fill("8")
        expect(page.locator("label", has_text="Size")).to_contain_text("has 16 pixels already")
        page.get_by_label("Size").fill("32")
        page.get_by_label("Without waiting").check()
        other = visit(page.url)
        expect(other.locator("#run-name")).to_have_text("run.zarr")
        page.get_by_role("button", name="Start the zoom").click()
        expect(page.locator("#result option:checked")).to_have_text("001-pimae")
        expect(page.locator("#start")).to_have_text("Start scan")
        expect(other.locator("#run-name")).to_have_text("run.zarr")
        other.close()
        zoom = pimae.Run(page.locator("#run-name").inner_text())
        assert zoom.header.settings["zoom"] == [8, 8, 16, 16]

        page.goto(f"{url}#run=run.zarr&result=001-nearest&beside={zoom.path}&box=10,12,4,6")
        expect(page.locator("#beside-result option:checked")).to_have_text("B: 001-pimae")
        mean_depth(page, depth_m[10:14, 12:18])
        mean_depth(page, zoom.reconstruction().depth_m[4:12, 8:20], 1)
        page.goto(page.url.replace("box=10,12", "box=0,0"))
        expect(row(page, "region-values", "Area").last).to_have_text("outside")


def test_gates_returns_and_channels_give_the_numbers_and_files_of_the_api(visit, console):
    options = {"size": 16, "timing": True, "seed": 1, "dwell_s": 5e-3}
    first = pimae.acquire("first.zarr", pattern="random50", scene="window", **options)
    run = pimae.acquire(extend=first, pattern="auto", budget_s=1, seed=1)
    run = pimae.reconstruct(run, method="nearest")
    frame, arrays = run.frame(), np.load(pimae.export(run, "api.npz"))
    down, across = np.unravel_index(frame.exposure_s.argmax(), frame.mask.shape)
    assert frame.dwells[down, across] > 1.1
    page = visit(f"{console.url}#run=run.zarr&box={down},{across},1,1&pane.reflectivity=1")
    expect(page.locator("#choice")).to_contain_text("That is because")
    expect(page.locator("#assumed")).to_contain_text("ranges are relative")
    expect(row(page, "region-values", "Photons")).to_have_text(f"{frame.counts[down, across]:,}")
    near_m, far_m = arrays["returns_m"][0, :2, down, across]
    expect(page.locator("#returns")).to_contain_text(re.compile(f"{near_m:.4f}.*{far_m:.4f}"))
    press(page, "Show return 2")
    mean_depth(page, far_m)
    for layer, name in (("Depth", "returns_m"), ("Reflectivity", "returns_reflectivity")):
        named, file = download(page, "TIF", layer)
        assert named.startswith("run-001-nearest-return-2-")
        np.testing.assert_allclose(tifffile.imread(file), arrays[name][0, 1], rtol=1e-6)
    page.get_by_label("Return shown").select_option("")
    press(page, "Measure range from here")
    pane(page, "counts").press("Enter")  # on the middle pixel
    result, places = run.reconstruction(), ([8, down], [8, across])
    apart_mm, bar_mm = (
        -1000 * np.diff(result.depth_m[places]),
        np.hypot(*result.depth_std_m[places]),
    )
    expect(difference := row(page, "region-values", "From the reference")).to_contain_text("mm")
    shown = [float(each) for each in difference.inner_text().split()[::2]]
    assert shown == pytest.approx([*apart_mm, 1000 * bar_mm], abs=float(50 * bar_mm))

    page.get_by_label("Range gate").fill("4m:6m")
    page.get_by_label("Range gate").press("Enter")
    expect(page.locator("#result option:checked")).to_have_text("Gated preview")
    photons = frame.photons
    inside = abs(photons.tick * photons.timebase.tick_ps * METRES_PER_PS - 5) < 1
    gated = np.bincount(photons.pixel, photons.count * inside, 256).reshape(16, 16)
    pane(page, "counts").hover()
    place = page.locator("#cursor-place").inner_text()
    pane(page, "counts").click()
    for table in ("cursor-values", "region-values"):
        counted = gated[tuple(map(int, re.findall(r"\d+", place)))]
        expect(row(page, table, "Photons in the gate")).to_have_text(f"{counted:,.0f}")
    name, file = download(page, "TIF", "Measured")
    assert name == "run-gate-4m-6m-counts.tif"
    expected = np.where(frame.mask, gated, np.nan) / np.where(frame.mask, frame.dwells, 1)
    np.testing.assert_allclose(tifffile.imread(file), expected, rtol=1e-6)

    # A gate leaves gaps in the depth, and a profile's band must not bridge them.
    pimae.reconstruct(
        pimae.acquire("h.zarr", scene="H", **options), method="nearest", gate="1m:1.7m"
    )
    depth_m = pimae.Run("h.zarr").reconstruction().depth_m
    stretches = np.count_nonzero(np.diff(np.isfinite(depth_m), prepend=0) == 1, axis=1)
    down, stretches = stretches.argmax(), stretches.max()
    assert stretches > 1
    go_to(page, console, f"run=h.zarr&line={down},0,{down},15&along=depth_m")
    expect(page.locator("#profile-plot .js-fill").first).to_have_attribute(
        "d", re.compile(f"^(M[^M]+){{{stretches}}}$")
    )

    two = pimae.acquire("two.zarr", scene="polarisation", **options)
    go_to(page, console, "run=two.zarr")
    press(page, "Reconstruct…")
    page.get_by_label("Method").select_option("nearest")
    page.get_by_label("Ratio of channels").select_option("0/1")
    press(page, "Reconstruct")
    expect(page.locator(".pane[data-layer=ratio]")).to_contain_text("channel 0 / channel 1")
    result = pimae.reconstruct(two, method="nearest", ratio="0/1", out="api.zarr").reconstruction()
    for layer, name in (("Ratio", "ratio"), ("Channel 1", "channel_1")):
        values = result[name].values
        expect(row(page, "region-values", layer)).to_contain_text(f"{np.nanmean(values):.3g}")
        np.testing.assert_array_equal(tifffile.imread(download(page, "TIF", layer)[1]), values)
    page.get_by_label("Channel of the histogram").select_option("1")
    counted = "document.querySelector('#histogram-plot').data[0].text.reduce((a, b) => +a + +b)"
    console.until(lambda: page.evaluate(counted) == two.frame().channel_counts[1].sum())


def test_finding_comparing_and_playing_runs_while_requests_fail(visit, console):
    name = "a & 'b' #1.zarr"
    pimae.acquire(name, size=16, frames=3, note=MARKUP, tags={"lens": "<b>50</b>"})
    pimae.acquire("other.zarr", size=24)
    (pimae.acquire("hurt.zarr", size=8).path / "visits" / "counts" / "c" / "0").unlink()
    page = visit(f"{console.url}#tab=runs")
    expect(page.locator(".card", has_text="hurt")).to_contain_text("is damaged in visits")
    for each in (name, "other.zarr"):
        page.get_by_label(f"Compare {each}").check()
    page.get_by_label("Search the runs").fill("lens")
    expect(page.locator(".card")).to_have_count(1)
    expect(page.locator(".card")).to_contain_text(f"{MARKUP}lens=<b>50</b>")
    page.get_by_role("button", name="Compare side by side").click()
    expect(page.locator(".pane canvas:visible")).to_have_count(4)
    page.get_by_role("button", name="End the comparison").click()
    expect(page.locator("#run-name")).to_have_text(name)

    held, intensity = [], page.locator(".pane[data-layer=intensity]")
    expect(intensity.locator(".caption")).to_contain_text("preview")
    page.route(re.compile("frame=1.*part=result"), lambda request: held.append(request))
    press(page, "Play")
    expect(intensity.locator(".caption")).to_contain_text("out of date")
    expect(page.locator("#frame-number")).to_have_text("Frame 2 of 3")
    press(page, "Pause")
    held.pop().fulfill(status=400, json={"error": "the disk has gone"})
    expect(intensity.locator(".plot")).to_have_attribute("data-empty", "the disk has gone")
    expect(pane(page, "intensity")).to_be_hidden()
    page.unroute_all()

    page.get_by_role("button", name="Reconstruct…").click()
    page.get_by_label("Method").select_option("smooth")
    page.locator("#reconstruct button").click()
    expect(page.locator("#result option:checked")).to_have_text("001-smooth")
    page.get_by_label("Frame", exact=True).press("End")
    expect(page).to_have_url(re.compile("frame=3"))
    page.reload()
    expect(page.locator("#frame-number")).to_have_text("Frame 3 of 3")
    photons = f"{pimae.Run(name).frame(2).counts.sum():,}"
    expect(row(page, "region-values", "Photons")).to_have_text(photons)
    named, file = download(page, "NPZ")
    assert named.endswith("-001-smooth-frame-3.npz")
    np.testing.assert_array_equal(
        np.load(file)["intensity"], pimae.Run(name).stacks().intensity[2:]
    )

    go_to(page, console, "run=hurt.zarr")
    expect(page.locator("#not-open")).to_contain_text("is damaged")
    expect(page.locator("#viewer")).to_be_hidden()
    page.go_back()
    expect(row(page, "region-values", "Photons")).to_have_text(photons)
    assert page.evaluate("document.documentElement.scrollWidth") == 1366
    assert page.evaluate("document.documentElement.scrollHeight") == 768

    console.post("scan", dwell="1s", scene="wall", timing="")
    expect(page.get_by_role("link", name="Watch")).to_be_visible()
    page.set_viewport_size({"width": 800, "height": 768})
    for each in page.locator("header #status, header .chip, #stop").all():
        expect(each).to_be_in_viewport(ratio=1)
        assert each.evaluate("each => each.scrollWidth <= each.clientWidth")
    press(page, "Download…")
    page.keyboard.press("Escape")
    expect(page.locator("#mirror")).to_have_text("Mirror parked")
    expect(page.locator("#run-name")).to_have_text(name)


def test_a_new_layer_gets_its_panes_readings_and_downloads(visit, console, monkeypatch):
    run = pimae.acquire(size=16, seed=0)
    page = visit(f"{console.url}#tab=scan&run=run.zarr")
    expect(page.locator(".pane canvas:visible")).to_have_count(4)
    with monkeypatch.context() as patch:
        add_to_pipeline(patch)
        console.post("reconstruct", run="run.zarr", method="nearest")
        console.settled()
    delay = pimae.Run(run).reconstruction()["delay_s"]
    expect(page.locator(".pane canvas:visible")).to_have_count(6)
    expect(page.get_by_label("Colour map of Made-up delay", exact=True)).to_have_value("magma")
    mean = f"{1000 * delay.values.mean():.3g} ms"
    expect(row(page, "region-values", "Made-up delay")).to_have_text(mean)
    page.get_by_role("button", name="Line", exact=True).click()
    drag(page, pane(page, "delay_std_s"), (0.3, 0.5), (0.7, 0.5))
    expect(page.locator("#profile-plot")).to_contain_text("Made-up delay (ms)")
    file = download(page, "TIF", "Made-up delay error")[1]
    np.testing.assert_array_equal(tifffile.imread(file), delay.bar)


def test_a_mirror_that_could_not_be_parked_is_told_until_it_is(visit, rig_console, tmp_path):
    rig_console.session.pages += 1
    page = visit(f"{rig_console.url}#tab=align")
    press(page, "Start aligning")
    expect(page.locator("#rate")).to_have_text("50")
    (jam := tmp_path / "devices.log.jammed").touch()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#mirror")).to_have_text("MIRROR NOT PARKED")
    expect(page.locator(".notice")).to_contain_text("start and stop an alignment")
    jam.unlink()
    press(page, "Start aligning")
    expect(page.locator(".notice")).to_have_count(0)
    page.keyboard.press("Escape")
    expect(page.locator("#mirror")).to_have_text("Mirror parked")


def test_aligning_and_calibrating(visit, console):
    console.session.pages += 1  # on a loaded machine the real one may miss a heartbeat
    page = visit(f"{console.url}#tab=align")
    (scene := page.locator("#align [name=scene]")).fill("windw")
    press(page, "Start aligning")
    expect(page.locator("#align label", has_text="scene")).to_contain_text("window")
    scene.fill("H")
    press(page, "Start aligning")
    expect(page.locator("#rate")).to_have_text(re.compile(r"\d\d,\d{3}"))  # on the letter
    expect(page.locator("#align-histogram .js-line").first).to_be_attached()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Shift+ArrowUp")
    expect(page.locator("#beam-place")).to_have_text("x 0.0250 · y 0.0025")
    page.locator("#pad").click(position={"x": 5, "y": 5})
    expect(page.locator("#rate")).to_have_text(re.compile(r"^(1,)?\d{3}$"))  # on the wall
    page.locator("#align").get_by_label("Timing").uncheck()
    expect(page.locator("#align-histogram .js-line").first).to_be_hidden()
    scene.fill("polarisation")
    scene.blur()
    expect(page.locator("#channels tr")).to_have_count(3)
    page.reload()
    expect(scene).to_have_value("polarisation")
    expect(page.locator("#align").get_by_label("Timing")).not_to_be_checked()
    page.get_by_role("button", name="Close the shutter").click()
    expect(page.locator("#shutter")).to_have_text("Shutter closed")
    page.get_by_role("button", name="Stop and park").click()

    page.get_by_role("link", name="Calibrate").click()
    page.get_by_label("Distance to the grid").fill("far")  # and then hidden
    page.get_by_label("What to measure").select_option("dark")
    page.get_by_role("button", name="Start calibrating").click()
    for step in (1, 2):
        expect(page.locator("#prompts li")).to_have_count(step)
        page.get_by_role("button", name="Done, go on").click()
    expect(page.locator("#report-text")).to_contain_text(re.compile(r"dark rate +\d+"))
    expect(page.get_by_alt_text("The fit for dark")).not_to_have_js_property("naturalWidth", 0)

    page.get_by_role("link", name="Scan").click()
    expect(page.locator("#calibration-in-force")).to_have_text(
        "Calibrated by calibration.json: dark"
    )
    page.locator("#setup [name=pattern]").select_option("auto")
    expect(page.get_by_label("Dwell")).to_be_hidden()
    page.locator("#setup [name=pattern]").select_option("raster")
    page.get_by_label("Size").fill("8")
    press(page, "Start scan")
    expect(page.locator("#run-facts")).to_contain_text("timed · calibrated")
    expect(pane(page, "depth_m")).to_be_visible()
    run = pimae.Run(console.settled()["latest_run"])
    assert run.calibration() == pimae.Calibration.of("calibration.json")
