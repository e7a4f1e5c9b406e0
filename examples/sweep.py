"""Scan at each setting of another instrument, and follow each scan with a callback.

The other instrument is an attenuator, which here dims the simulator's laser. On a bench, turn the
real one in `scan_at`, and give `rig="rig.toml"` in place of `scene` and `simulator`.
"""

import pimae

MOST_COUNTS = 5000  # a brighter pixel would bleach the sample


def scan_at(density: float) -> pimae.Run:
    scan = pimae.start(
        f"density-{density}.zarr",
        pattern="bluenoise75",
        size=32,
        scene="R",
        simulator={"signal_rate_hz": 30_000 / 10**density},
        tags={"density": density},  # so that the run itself records the setting
    )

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
        print("Too bright, so the sweep ends here.")
        break
    picture = pimae.reconstruct(run).reconstruction()
    mean, error = picture.intensity.mean(), picture.intensity_std.mean()
    print(f"density {density}: a pixel has {mean:.1f} ± {error:.1f} counts")
