"""A whole reconstruction, as a list of stages: corrections, intensity, and then depth."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pimae.core.calibration import Calibration
from pimae.core.checks import require_known, unknown
from pimae.core.errors import InputError
from pimae.core.frame import Frame, window
from pimae.core.reconstruction import Reconstruction
from pimae.core.returns import Returns
from pimae.reconstruction.channels import channel_stage
from pimae.reconstruction.corrections import count_stages, dark_stages
from pimae.reconstruction.depth.receiver import find_receiver
from pimae.reconstruction.depth.stage import DepthEstimator
from pimae.reconstruction.intensity.classical import FILLS, ClassicalReconstructor
from pimae.reconstruction.stage import Conditions, Draft, Stage

if TYPE_CHECKING:
    from pimae.reconstruction.intensity.inference import NetworkReconstructor

METHODS = ("pimae", *FILLS)
_UNCALIBRATED = Calibration()
_THOROUGH = {"fast": False, "best": True}


def is_thorough(quality: str | None) -> bool | None:
    if quality is None:
        return None
    require_known("quality", quality.lower(), _THOROUGH)
    return _THOROUGH[quality.lower()]


class Pipeline:
    """Loads its networks once, and torch only if `method` needs it.

    `thorough` is True for the best quality and False for the fastest. None takes the best
    where it is cheap. Without `pooling`, each pixel's depth comes from its own photons alone.
    """

    def __init__(
        self,
        method: str = "pimae",
        weights: Path | None = None,
        depth_weights: Path | None = None,
        device: str = "auto",
        thorough: bool | None = None,
        pooling: bool = True,
    ) -> None:
        self.method = method.lower()
        if self.method not in METHODS:
            raise unknown("method", method, METHODS)
        self._depth = DepthEstimator(
            self.method, depth_weights, device, thorough is not False, pooling
        )
        self.intensity: ClassicalReconstructor | NetworkReconstructor
        if self.method == "pimae":
            from pimae.reconstruction.intensity import inference

            self.intensity = inference.NetworkReconstructor(weights, device, thorough)
        elif weights or depth_weights:
            raise InputError(f"the method {method} takes no weights")
        else:
            self.intensity = ClassicalReconstructor(self.method)

    def stages(self, shape: Sequence[int], conditions: Conditions) -> list[Stage]:
        """In the order of their work. `shape` is that of the region, where there is one."""
        return [
            *count_stages(conditions),
            *self.intensity.stages(shape, conditions),
            *(self._depth.stages(conditions) if conditions.timed else ()),
            *(
                [channel_stage(conditions)]
                if len(conditions.channels) > 1
                else dark_stages(conditions)
            ),
        ]

    def details(self, shape: Sequence[int], conditions: Conditions) -> dict[str, Any]:
        """What is stored with a result."""
        stages = self.stages(shape, conditions)
        return {"method": self.method, "stages": [stage.to_json() for stage in stages]}

    def __call__(
        self, frames: Sequence[Frame], calibration: Calibration = _UNCALIBRATED, **conditions: Any
    ) -> list[Reconstruction]:
        """Frames of one size, each on its own. One that was never reached comes back as NaN.

        The keywords are those of `Conditions`.
        """
        given = Conditions(calibration, **conditions)
        drafts = [_new_draft(frame, given.region) for frame in frames]
        return self._run(drafts, frames[0].mask.shape, given)

    def step(
        self,
        frame: Frame,
        state: Any = None,
        calibration: Calibration = _UNCALIBRATED,
        **conditions: Any,
    ) -> tuple[Reconstruction, Any]:
        """One frame of a movie, and the state to pass with the next.

        A state is never changed, so a growing frame may be tried again and again with the same.
        """
        given = replace(Conditions(calibration, **conditions), movie=True)
        draft = _new_draft(frame, given.region, state)
        (result,) = self._run([draft], frame.mask.shape, given)
        return result, draft.memories

    def _run(
        self, drafts: list[Draft], shape: tuple[int, ...], conditions: Conditions
    ) -> list[Reconstruction]:
        first, blank = drafts[0].measured, np.broadcast_to(np.float32(np.nan), shape)
        scanned = [draft for draft in drafts if draft.measured.mask.any()]
        timed = first.photons is not None
        names = (*conditions.channels, *[""] * first.channels)[: first.channels]
        conditions = replace(conditions, timed=timed, channels=names)
        if timed and scanned and not conditions.receiver:
            receiver = find_receiver([draft.measured for draft in scanned], conditions.calibration)
            conditions = replace(conditions, receiver=receiver)
        stages = self.stages(first.mask.shape, conditions)
        for stage in stages if scanned else ():
            stage.apply(scanned)
        blanks = [layer.of(blank, blank) for stage in stages for layer in stage.layers]
        unreached = Reconstruction(blanks, Returns() if timed else None)
        return [
            _placed(draft, shape, conditions.region) if draft.layers else unreached
            for draft in drafts
        ]


def _new_draft(frame: Frame, region: Sequence[int] | None, state: Any = None) -> Draft:
    part = frame.cropped(window(region)) if region else frame
    return Draft(part, part, dict(state or {}))


def _placed(draft: Draft, shape: tuple[int, ...], region: Sequence[int] | None) -> Reconstruction:
    """The finished draft of a region, in a whole frame of `shape`."""
    if not region:
        return Reconstruction(draft.layers.values(), draft.returns)
    top, left, height, width = region
    margins = (top, shape[0] - top - height), (left, shape[1] - left - width)
    layers = (
        layer.of(
            *(np.pad(each.values, margins, constant_values=np.nan) for each in layer.pictures())
        )
        for layer in draft.layers.values()
    )
    pixels = np.arange(top, top + height)[:, None] * shape[1] + np.arange(left, left + width)
    return Reconstruction(layers, draft.returns and draft.returns.renumbered(pixels))
