"""All that defines a scan. A run stores it, and resuming needs nothing else."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from pimae.bench.plan import BenchPlan
from pimae.core.errors import InputError
from pimae.core.frame import check_size
from pimae.core.store import Run
from pimae.core.tables import require_between
from pimae.instrument.rig_file import RigFile
from pimae.scanpatterns.pattern import Region, ScanPattern


@dataclass(frozen=True)
class ScanSettings:
    pattern: str = "random90"
    shape: tuple[int, int] = (32, 32)
    patch_px: int | None = None
    dwell_s: float = 0.01
    frames: int = 1
    seed: int = 0
    region: Region | None = None
    budget_s: float | None = None
    until_share: float | None = None
    until_m: float | None = None
    timing: bool = False
    half_span: float | None = None
    scene: str | None = None
    simulator: dict[str, Any] = field(default_factory=dict)
    rig: RigFile | None = None
    emulate: bool = False
    realtime: bool = False
    replay: str | None = None
    extend: str | None = None
    source_marks: list[str] | None = None

    def __post_init__(self) -> None:
        check_size(self.shape, self.frames)
        require_between("the dwell in seconds", self.dwell_s, 1e-9, 3600)
        require_between("the seed", self.seed, 0, 2**63 - 1)
        for name in ("budget_s", "until_share", "until_m"):
            if (value := getattr(self, name)) is not None:
                require_between(name, value, 1e-9)
        if self.scan_pattern.kind != "adaptive" and (self.until_share or self.until_m):
            raise InputError("--until needs an adaptive pattern, such as adaptive75")
        if self.until_m and not self.timing:
            raise InputError("--until with a length is about depth, and needs --timing")
        if self.replay and (self.rig or self.scene or self.simulator):
            raise InputError(
                "--replay takes the place of the bench; leave out --rig, --scene and --sim"
            )
        if self.scene and self.rig and not self.emulate:
            raise InputError(
                "--scene is for the simulator, which a real rig does not use; add --emulate"
            )

    @property
    def scan_pattern(self) -> ScanPattern:
        return ScanPattern.named(self.pattern, self.shape, self.patch_px, self.region)

    def marks_of_sources(self) -> list[str]:
        """They tell the replayed and the extended run from others that later take their names."""
        headers = [Run(path).header for path in (self.replay, self.extend) if path]
        return [f"{each.created} {each.shape} {each.settings.get('seed')}" for each in headers]

    def bench_plan(self) -> BenchPlan:
        return BenchPlan(self.rig, self.emulate, self.simulator)

    def to_json(self) -> dict[str, Any]:
        return asdict(replace(self, patch_px=self.scan_pattern.patch_px))

    @staticmethod
    def of(run: Run) -> "ScanSettings":
        stored = run.header.settings
        if "pattern" not in stored:
            raise InputError(
                f"{run.path} was not made by `pimae acquire`, so nothing can be added to it"
            )
        return ScanSettings(
            **{
                **stored,
                "shape": tuple(stored["shape"]),
                "region": stored["region"] and tuple(stored["region"]),
                "rig": stored["rig"] and RigFile(**stored["rig"]),
            }
        )
