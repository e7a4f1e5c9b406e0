"""Choosing the planner that a scan's settings ask for."""

import logging

import numpy as np

from pimae.core.plan import Budget, Planner
from pimae.core.store import Run, RunHeader
from pimae.core.visits import Visits
from pimae.instrument.rig import Rig
from pimae.scan.settings import ScanSettings
from pimae.scanpatterns.planners import AdaptivePlanner, FixedPlanner

log = logging.getLogger("pimae")


class Planning:
    def __init__(self, settings: ScanSettings, budget: Budget) -> None:
        self.settings, self.budget = settings, budget
        self._extended = Run(settings.extend) if settings.extend else None
        carried = len(self._extended.frame_rows(0)) if self._extended else 0
        fitted = settings.scan_pattern.within(budget, settings.dwell_s, carried)
        if fitted.most_cells:
            log.warning(
                "the time budget allows %s pixels a frame, so the pattern is thinned",
                f"{fitted.pixel_count:,}",
            )

    def load(self) -> None:
        """The slow part, for planners that ask the network."""
        if self.settings.scan_pattern.kind == "adaptive":
            from pimae.scan.doubt import NetworkDoubt

            self._doubt = NetworkDoubt(self.settings)

    def planner(self, rig: Rig, header: RunHeader, own_mask: np.ndarray | None) -> Planner:
        pattern, seed, gate_s = self.settings.scan_pattern, self.settings.seed, rig.gating.gate_s
        if pattern.kind == "adaptive":
            return AdaptivePlanner(pattern, seed, gate_s, self._doubt, header.timebase)
        return FixedPlanner(pattern, seed, gate_s, own_mask)

    def carried(self, frame_index: int) -> Visits | None:
        """The visits that a frame of an extended run starts with."""
        if not self._extended:
            return None
        earlier = self._extended.frame_visits(frame_index)
        visits = Visits(earlier.rows.copy(), earlier.photons)
        visits.rows["round"] = 0
        return visits
