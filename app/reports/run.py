"""`pimae.Run`: the store's run, with its figures, its xarray and its look in a notebook.

matplotlib is loaded only when one of those is asked for.
"""

import base64
import html
import io
from typing import TYPE_CHECKING

from pimae.core import store
from pimae.core.errors import PimaeError

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from xarray import Dataset


class Run(store.Run):
    """A stored scan: its raw data, its settings and its reconstructions.

    It shows the run as it stood when it was opened, so open it again to see newer visits. It serves
    wherever the run's path does.

    Parameters
    ----------
    path : path
        The run's folder.

    Raises
    ------
    InputError
        If there is no run at `path`.
    StoreError
        If the run is damaged, or a newer pimae wrote it.

    Examples
    --------
    >>> _ = pimae.acquire("run.zarr", pattern="random75", size=16, tags={"sample": "A3"})
    >>> run = pimae.Run("run.zarr")
    >>> run.header.shape, run.header.tags, run.dwell_s
    ((16, 16), {'sample': 'A3'}, 0.01)
    >>> run.visits["counts"].shape, run.frame().counts.shape
    ((64,), (16, 16))
    """

    def figure(
        self, layer: str = "overview", frame: int = 0, reconstruction: str | None = None
    ) -> "Figure":
        """Draw one frame.

        Parameters
        ----------
        layer : str, default "overview"
            One layer, such as "depth_m", or "overview" for all that there is.
        frame : int, default 0
            The frame, from 0.
        reconstruction : str, optional
            A name from `reconstructions`. Without it, the latest is taken.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, for you to change or save.
        """
        from pimae.reports.run_figure import FrameFigures

        return FrameFigures(self, reconstruction, frame).figure(layer)

    def to_xarray(self, reconstruction: str | None = None) -> "Dataset":
        """Gather the measurements and a reconstruction, with units. This needs xarray.

        Parameters
        ----------
        reconstruction : str, optional
            A name from `reconstructions`. Without it, the latest is taken.

        Returns
        -------
        xarray.Dataset
            Its dimensions are `frame`, `y` and `x`. The last two are in degrees if the field of
            view is known, and otherwise in pixels. Counts are NaN where no pixel was scanned. The
            surfaces of a pixel lie along `return`, and several detectors along `channel`.
        """
        from pimae.reports.dataset import dataset

        return dataset(self, reconstruction)

    def _repr_html_(self) -> str:
        """Its summary, and a picture of its first frame."""
        from pimae.reports.run_figure import FrameFigures
        from pimae.reports.summaries import describe_run

        try:
            summary, figure = describe_run(self), FrameFigures(self).glance()
        except PimaeError as error:  # a notebook outlives the runs that it names
            return f"<pre>{html.escape(str(error))}</pre>"
        figure.savefig(content := io.BytesIO(), format="png", dpi=200)
        return (
            f'<pre style="white-space: pre-wrap">{html.escape(summary)}</pre>'
            f'<img alt="The first frame" width="{round(120 * figure.get_figwidth())}" '
            f'src="data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}">'
        )


class RunWriter(store.RunWriter):
    """For a job that hands its user the writer's `run`, with all that has been read of it."""

    opens = Run
    run: Run
