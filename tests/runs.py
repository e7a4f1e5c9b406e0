"""Runs as an interruption leaves them."""

from pathlib import Path

from pimae.core.store import RunWriter, create_run
from pimae.core.visits import Visits


def cut_short(run, length, path="cut.zarr"):
    create_run(Path(path), run.header, inputs=run.inputs())
    with RunWriter.locked(Path(path)) as writer:
        visits = Visits.join([run.frame_visits(n) for n in range(run.header.frames)]).head(length)
        if run.header.tag_period_ps:
            tags = Visits.join(list(run.tagged_blocks())).time_tags.head(length)
            visits = Visits(visits.rows, visits.photons, tags)
        begun = {*visits.rows[["frame", "round"]].tolist()}
        kept = [each in begun for each in run.rounds[["frame", "round"]].tolist()]
        writer.commit(visits, run.rounds[kept])
    return path
