"""The zarr run store. No other package knows its layout: see docs/reference/runs.md."""

from pimae.core.store.creating import copy_run, create_run
from pimae.core.store.disk import refuse_links
from pimae.core.store.header import RunHeader
from pimae.core.store.reader import Run
from pimae.core.store.recorder import Recorder
from pimae.core.store.writer import RunWriter

__all__ = ["Recorder", "Run", "RunHeader", "RunWriter", "copy_run", "create_run", "refuse_links"]
