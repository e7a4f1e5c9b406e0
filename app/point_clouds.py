"""Point clouds from runs or files, and the answers that `pimae points` saves for them."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from pimae.core.cloud import Cloud
from pimae.core.files import free_name, new_path
from pimae.core.store import Run
from pimae.formats import clouds

log = logging.getLogger("pimae")


def load_cloud(source: Path) -> Cloud:
    """A cloud file, or the first frame of a reconstructed run."""
    if source.is_dir():
        from pimae.exporting import run_cloud

        return run_cloud(Run(source))
    cloud = clouds.read_cloud(source)
    if cloud.dropped:
        log.warning(
            "%s points of %s are not finite, and were dropped", f"{cloud.dropped:,}", source
        )
    return cloud


def cloud_summary(cloud: Cloud) -> dict[str, Any]:
    low, high = (
        (cloud.xyz.min(0).tolist(), cloud.xyz.max(0).tolist()) if len(cloud) else (None, None)
    )
    return {"points": len(cloud), "dropped": cloud.dropped, "min": low, "max": high}


def save_labelled(cloud: Cloud, name: str, labels: np.ndarray, out: Path) -> str:
    """Writes the cloud with one more field, and a picture of it coloured by that."""
    from matplotlib.figure import Figure

    from pimae import figures

    with new_path(out) as scratch:
        clouds.write_cloud(
            scratch, Cloud(cloud.xyz, {**cloud.fields, name: labels.astype(np.int32)})
        )
    figure = Figure((6, 6), layout="constrained")
    axes = figure.add_subplot(projection="3d")
    present, ranks = np.unique(labels, return_inverse=True)
    figures.draw_points(axes, cloud.xyz, ranks % 10, cmap="tab10", vmin=-0.5, vmax=9.5)
    for rank, label in enumerate(present[:10]):
        axes.plot([], [], "o", color=f"C{rank}", label=f"{name} {label}")
    axes.legend()
    figures.save(figure, picture := free_name(out.with_suffix(".png")))
    return f"saved {out} and {picture}"
