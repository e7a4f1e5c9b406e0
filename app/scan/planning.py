"""Choosing the planner that a scan's settings ask for."""

from contextlib import suppress

import numpy as np

from pimae.bench.plan import BenchPlan
from pimae.core.errors import InputError
from pimae.core.geometry import Aim
from pimae.core.messages import warn
from pimae.core.plan import Planner
from pimae.core.settings import ScanSettings
from pimae.core.store import Run, RunHeader
from pimae.core.visits import Visits
from pimae.instrument.flying import USUAL_LAG_S
from pimae.instrument.rig import Rig
from pimae.scanpatterns.auto.costs import Gates
from pimae.scanpatterns.auto.planner import AutoPlanner, require_time
from pimae.scanpatterns.layout import PatternLayout
from pimae.scanpatterns.planners import AdaptivePlanner, FixedPlanner

_STEPPED_GATES_S = (1e-4, 1e-3, 1e-2)
_CLOCKED_GATES_S = (2e-6, 1e-5, *_STEPPED_GATES_S)


class Planning:
    def __init__(self, settings: ScanSettings, plan: BenchPlan, aim: Aim) -> None:
        self.settings, self.plan = settings, plan
        self.layout = PatternLayout.of_scan(settings)
        self.budget = budget = plan.budget(aim, settings.budget_s)
        if self.layout.kind == "flying":
            plan.require_flying(settings.calibration)
        if self.layout.kind == "auto":
            require_time(self.layout, budget)
        self._extended = Run(settings.extend) if settings.extend else None
        carried = Visits(self._extended.frame_rows(0)) if self._extended else Visits()
        fitted = self.layout.within(budget, settings.dwell_s, carried)
        if fitted.most_cells:
            warn(
                f"the time budget allows {fitted.pixel_count:,} pixels a frame, so the pattern is "
                "thinned"
            )

    def load(self) -> None:
        """The slow part, for planners that ask the network."""
        if not self.settings.pattern.is_fixed:
            from pimae.scan.uncertainty import NetworkUncertainty

            self._uncertainty = NetworkUncertainty(self.settings)

    def planner(self, rig: Rig, header: RunHeader, own_mask: np.ndarray | None) -> Planner:
        pattern, seed, gate_s = self.layout, self.settings.seed, rig.gating.gate_s
        if pattern.kind == "adaptive":
            return AdaptivePlanner(pattern, seed, gate_s, self._uncertainty, header.timebase)
        if pattern.kind == "auto":
            return AutoPlanner(
                pattern,
                seed,
                gate_s,
                self._uncertainty.belief,
                self._gates(rig),
                header.timebase,
                may_end_early=bool(self.settings.until_share or self.settings.until_m),
                looks_ahead=self.settings.realtime or not self.plan.simulated,
            )
        return FixedPlanner(pattern, seed, gate_s, own_mask, self.settings.one_way)

    def _gates(self, rig: Rig) -> Gates:
        known = self.settings.calibration
        lag_std_s = USUAL_LAG_S / 2 if known.mirror_lag_s is None else known.mirror_lag_std_s or 0
        for dwell_s in _CLOCKED_GATES_S if rig.clocked else _STEPPED_GATES_S:
            with suppress(InputError):
                return Gates(rig.gating.set(dwell_s), bool(rig.clocked), lag_std_s)
        return Gates(rig.gating.gate_s, bool(rig.clocked), lag_std_s)

    def carried(self, frame_index: int) -> Visits | None:
        """The visits that a frame of an extended run starts with."""
        if not self._extended:
            return None
        earlier = self._extended.frame_visits(frame_index)
        tags = self._extended.time_tags(frame_index) if self.settings.keep_tags else None
        visits = Visits(earlier.rows.copy(), earlier.photons, tags)
        visits.rows["round"] = 0
        return visits
