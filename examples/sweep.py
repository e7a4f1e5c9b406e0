"""Scan at each setting of another instrument, and follow each scan with a callback.

The other instrument is an attenuator, which here dims the simulator's laser. On a bench, turn the
real one in `begin`, and give `rig="rig.toml"` in place of `scene` and `simulator`.

Run it again after an interruption, and it carries on where it was.
"""

from pathlib import Path

import pimae

MOST_COUNTS = 5000  # a brighter pixel would bleach the sample


def begin(path: Path, density: float) -> pimae.Scan:
    if path.exists():
        return pimae.start_resuming(path)
    return pimae.start(
        path,
        pattern="bluenoise75",
        size=32,
        scene="R",
        simulator={"signal_rate_hz": 30_000 / 10**density},
        tags={"density": density},  # so that the run itself records the setting
    )


def is_too_bright(run: pimae.Run) -> bool:
    return run.visits["counts"].max(initial=0) > MOST_COUNTS


def scan_at(density: float) -> pimae.Run:
    path = Path(f"density-{density}.zarr")
    if path.exists() and ((run := pimae.Run(path)).complete or is_too_bright(run)):
        return run
    scan = begin(path, density)

    def follow(event: pimae.events.Event) -> None:
        if isinstance(event, pimae.events.VisitsMeasured):
            print(f"density {density}: {event.done_share:.0%} scanned")
            if event.visits.rows["counts"].max() > MOST_COUNTS:
                scan.stop()

    scan.subscribe(follow)
    return scan.wait()


for density in (2, 1, 0):
    run = scan_at(density)
    if not run.complete:
        print("Too bright," if is_too_bright(run) else "Stopped,", "so the sweep ends here.")
        break
    if not run.reconstructions():
        run = pimae.reconstruct(run)
    picture = run.reconstruction()
    mean, error = picture.intensity.mean(), picture.intensity_std.mean()
    print(f"density {density}: a pixel has {mean:.1f} ± {error:.1f} counts")
