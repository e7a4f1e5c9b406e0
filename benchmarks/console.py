"""How far the console's pictures lag a scan, what a page costs the scan, and how large runs feel.

Needs `pip install playwright`, and Chromium on PATH. The rig is a pair of devices that the computer
steps and times itself, in real time, which is the case that a busy computer slows most.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, expect, sync_playwright

import pimae
from pimae.console.server import open_session, serving
from pimae.console.session import Session

RIG = """
[scanner]
driver = "{driver}"
limit = 0.5
settle_ms = 0
[detector]
driver = "{driver}"
"""
SCAN = {"pattern": "random", "masked": "96", "size": "512", "dwell": "1ms"}
NOTE_FRAMES = """() => {
  const times = (window.frameTimes = []);
  const note = (ms) => times === frameTimes && times.push(ms) && requestAnimationFrame(note);
  requestAnimationFrame(note);
}"""
NOTE_DRAWS = """() => {
  window.draws = [];
  const note = ([{ target: { dataset } }]) =>
    draws.push([dataset.layer, +dataset.visits, Date.now()]);
  for (const layer of ["counts", "intensity"]) {
    const pane = document.querySelector(`.pane[data-layer=${layer}]`);
    new MutationObserver(note).observe(pane, { attributeFilter: ["data-visits"] });
  }
}"""


class Stepped:
    """Scanner and detector in one. It looks at rings, and counts for as long as it is arguments."""

    bright = 0

    def open(self):
        return "stepped"

    def move_to(self, x, y):
        Stepped.bright = int(20 * (x * x + y * y)) % 2

    def set_dwell(self, dwell_s):
        self.dwell_s, self.ends_s = dwell_s, []
        return dwell_s

    def count(self):
        time.sleep(self.dwell_s)
        self.ends_s.append((time.time(), time.process_time()))
        return 3 + 20 * Stepped.bright

    def timebase(self):
        return pimae.Timebase(50, 66_650)

    def histogram(self):
        """The bright rings are nearer, and one photon is background."""
        photons, tick = self.count(), 260 - 60 * Stepped.bright
        stray = 300 + len(self.ends_s) * 7919 % 1000
        return np.array([tick, tick + 2, stray]), np.array([photons - 2, 1, 1])

    def close(self):
        if hasattr(self, "ends_s"):
            np.savetxt("gates", self.ends_s)


def scan(session: Session, page: Page | None, timing: str) -> tuple[float, dict[str, np.ndarray]]:
    """Its length, and by layer how old the picture on the screen was, sampled every 10 ms."""
    assert not session.scan(SCAN | {"timing": timing})["mistakes"]
    if page:
        page.get_by_role("link", name="Watch").click()
        expect(page.locator("#result")).to_be_disabled()
        page.evaluate(NOTE_DRAWS)
    while session.state()["activity"] or session.state()["reconstructing"]:
        time.sleep(0.5)
    (ends_s, cpu_s), ages_s = np.loadtxt("gates").T, {}
    for layer in ("counts", "intensity") if page else ():
        visits, drawn_ms = np.array(
            [draw[1:] for draw in page.evaluate("draws") if draw[0] == layer and draw[1] > 0]
        ).T
        now_s = np.arange(drawn_ms[0] / 1000, ends_s[-1], 0.01)
        shown = visits[np.searchsorted(drawn_ms / 1000, now_s, "right") - 1]
        ages_s[layer] = now_s - ends_s[np.minimum(shown, len(ends_s)).astype(int) - 1]
    print(f"  {np.ptp(ends_s):.1f} s, with {np.ptp(cpu_s):.1f} s of the server's CPU", flush=True)
    return np.ptp(ends_s), ages_s


def live(page: Page, repeats: int, timing: str = "") -> None:
    Path("rig.toml").write_text(RIG.format(driver=f"{Path(__file__).resolve().as_posix()}:Stepped"))
    (session := open_session(None, Path("rig.toml"), False)).warm_up()
    alone_s, watched = [], []
    with serving(session) as url:
        for _ in range(repeats):
            page.goto("about:blank")
            alone_s.append(scan(session, None, timing)[0])
            page.goto(url)
            expect(page.locator("#result")).to_contain_text("pimae")
            watched.append(scan(session, page, timing))
    lengths_s = statistics.median(alone_s), statistics.median(each[0] for each in watched)
    print(
        f"512x512{' with timing' * bool(timing)}: {lengths_s[0]:.1f} s alone and "
        f"{lengths_s[1]:.1f} s with a page, {lengths_s[1] / lengths_s[0] - 1:+.1%}"
    )
    for layer in ("counts", "intensity"):
        median, worst = np.percentile(
            np.concatenate([each[1][layer] for each in watched]), [50, 95]
        )
        print(f"  {layer} lags by {median:.2f} s, and by {worst:.2f} s at the 95th percentile")


def timed(name: str, action) -> None:
    start_s, cpu_s = time.perf_counter(), time.process_time()
    action()
    print(
        f"  {name:<34}{time.perf_counter() - start_s:6.2f} s, "
        f"{time.process_time() - cpu_s:.2f} s of the server's CPU"
    )


def fluency(name: str, page: Page, step) -> None:
    """How long the page's frames last while the mouse does 90 steps."""
    page.evaluate(NOTE_FRAMES)
    for number in range(90):
        step(number)
    median, worst = np.percentile(np.diff(page.evaluate("frameTimes")), [50, 95])
    print(f"  {name:<34}{median:6.0f} ms a frame, and {worst:.0f} ms at the 95th percentile")


def large_run(page: Page) -> None:
    rng, (down, across) = np.random.default_rng(0), np.ogrid[:4096, :4096]
    counts = ((down // 300 + across // 300) % 2 * 20 + 3).astype(np.uint8)
    np.savez("large.npz", counts=counts, mask=rng.random(counts.shape, np.float32) < 0.1)
    run = pimae.reconstruct(pimae.import_scan("large.npz", "large.zarr"), method="nearest")
    pane = page.locator(".pane[data-layer=intensity]")

    def press(key: str, times: int, then) -> None:
        for _ in range(times):
            pane.locator("canvas").press(key)
        then()

    def averaged():
        return expect(pane.locator(".caption"))

    print("4096x4096:")
    with serving(open_session(run.path, None, False)) as url:
        timed("opening", lambda: (page.goto(url), averaged().to_contain_text("means of")))
        timed(
            "zooming to single pixels",
            lambda: press("+", 6, lambda: averaged().not_to_contain_text("means")),
        )
        timed(
            "back to the whole frame",
            lambda: press("0", 1, lambda: averaged().to_contain_text("means of")),
        )
        pane.hover()
        fluency("zooming with the wheel", page, lambda number: page.mouse.wheel(0, -8))
        middle = pane.bounding_box()
        page.mouse.down()
        x, y = middle["x"] + middle["width"] / 2, middle["y"] + middle["height"] / 2
        fluency("dragging", page, lambda number: page.mouse.move(x - 5 * number, y + 2 * number))


def many_runs(page: Page) -> None:
    Path("many").mkdir()
    first = pimae.acquire("many/first.zarr", size=32, note="the needle").path
    template = pimae.acquire("template.zarr", size=32).path
    for number in range(999):
        shutil.copytree(template, f"many/{number}.zarr", copy_function=shutil.copyfile)
        Path(f"many/{number}.zarr").touch()
    cards, search = page.locator(".card"), page.get_by_label("Search the runs")
    print("1,000 runs:")
    with serving(open_session(first, None, False)) as url:
        timed("listing", lambda: (page.goto(f"{url}#tab=runs"), expect(cards).to_have_count(48)))
        cards.first.hover()
        fluency("scrolling", page, lambda number: page.mouse.wheel(0, 20))
        timed("the first search", lambda: (search.fill("needle"), expect(cards).to_have_count(1)))
        timed("the next", lambda: (search.fill("absent"), expect(cards).to_have_count(0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["live", "timed", "large", "many"])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    parts = {
        "live": lambda page: live(page, arguments.repeats),
        "timed": lambda page: live(page, arguments.repeats, "on"),
        "large": large_run,
        "many": many_runs,
    }
    expect.set_options(timeout=120_000)
    with tempfile.TemporaryDirectory() as folder, chdir(folder), sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        for part in arguments.parts:
            with browser.new_page(viewport={"width": 1366, "height": 768}) as page:
                parts[part](page)


if __name__ == "__main__":
    main()
