"""From the text in the set-up form to a scan's options, and to the command that does the same."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from pimae.console.folder import continuous_frames
from pimae.console.regions import overlap
from pimae.console.station import Station
from pimae.console.wording import for_the_page
from pimae.core.checks import require_between, require_known, unknown, whole
from pimae.core.errors import InputError, PimaeError
from pimae.core.files import as_typed
from pimae.core.frame import as_shape, check_size, window
from pimae.core.pattern import KINDS, WITHOUT_PERCENTAGE, Pattern
from pimae.core.settings import Region
from pimae.core.store import Run
from pimae.core.units import parse_range_m, parse_seconds, parse_size
from pimae.scan.options import read_options
from pimae.scan.preparing import reached_region
from pimae.scanpatterns.layout import PatternLayout, require_inside
from pimae.sim.scenes import NAMES

DEFAULTS = {
    "pattern": "bluenoise",
    "masked": "75",
    "budget": "",
    "size": "96",
    "dwell": "2ms",
    "frames": "1",
    "continuous": "",
    "timing": "",
    "scene": "solids",
    "instant": "",
    "seed": "",
    "note": "",
    "tags": "",
    "closer": "",
    "of": "",
    "box": "",
}
"""A ticked box holds any text. `closer` is `zoom` or `extend`, for the `box` of the run `of`."""
_FIELD_OF_OPTION = {"budget_s": "budget", "dwell_s": "dwell", "timing": "timing", "size": "size"}
SCENES = (*NAMES, "moving")


def number(text: str) -> float:
    with suppress(ValueError, OverflowError):
        if math.isfinite(value := int(text) if text.isdecimal() else float(text)):
            return value
    raise InputError(f"cannot read {text!r}: give a plain number, such as 2 or 1.5")


def quantity(text: str, unit: str) -> float:
    """In `unit`, which a plain number is taken to have."""
    metres, seconds = {"m": 1, "mm": 1e-3}.get(unit), {"s": 1, "ms": 1e-3}.get(unit)
    with suppress(InputError):
        return number(text)
    with suppress(InputError):
        if metres:
            return parse_range_m(f"{text}:{text}")[0] / metres
        if seconds:
            return parse_seconds(text) / seconds
    example = "1.5 or 1500mm" if metres else "1.5 or 20us" if seconds else "2 or 1.5"
    raise InputError(f"cannot read {text!r}: give a number, such as {example}")


def read_region(text: str, shape: tuple[int, int]) -> Region:
    if not re.fullmatch(r"\d{1,6}(,\d{1,6}){3}", text):
        raise InputError(f"a box is its top row, left column, height and width, not {text!r}")
    top, left, height, width = map(int, text.split(","))
    require_inside("box", (top, left, height, width), shape)
    return top, left, height, width


def read_scene(text: str, still: bool = False) -> str:
    """A built-in one: a request may not name a file."""
    name, known = (text, NAMES) if still else (text.removeprefix("moving:"), SCENES)
    if name.lower() in known or re.fullmatch(r"\w|text:[^\s/\\][^/\\\0\n]{0,39}", name):
        return text
    raise unknown("scene", text, [*known, "text:WORDS"])


def _tags(text: str) -> dict[str, str]:
    pairs = [part.partition("=") for part in re.split(r"[,;](?=[^,;=]*=)", text.rstrip(",; "))]
    if not all(name.strip() and equals for name, equals, _ in pairs):
        raise InputError("give each tag as a name and a value, as in sample=A3, lens=50mm")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _size(text: str) -> tuple[int, int]:
    check_size(shape := as_shape(parse_size(text)))
    return shape


class Form:
    """Reads every field, so that all mistakes are named at once."""

    def __init__(self, fields: Mapping[str, Any], station: Station) -> None:
        for name in fields:
            require_known("field", name, DEFAULTS)
        self.fields = DEFAULTS | {name: str(text) for name, text in fields.items()}
        self.station = station
        self.options: dict[str, Any] = {}
        self.mistakes: dict[str, str] = {}
        """By field, and under "" for the form as a whole."""
        self._flags: list[tuple[str, str | None]] = []
        self.remarks: list[str] = []
        self.scanned_pixels = 0
        """Those in the box that gets more time."""
        if self.fields["closer"]:
            with self.blaming(""):
                self._read_closer()
        else:
            self._read_new()
        self._read("seed", "seed", lambda text: whole("the seed", number(text), 0, 2**63 - 1))
        self._read("note", "note", str)
        self._read("tags", "tags", _tags, flag=False)
        for name, value in self.options.get("tags", {}).items():
            self._flags.append(("--tag", f"{name}={value}"))
        if station.rig:
            self._set("rig", station.rig, "--rig", str(station.rig))
        if station.plan.simulated and not self.fields["instant"]:
            self._set("realtime", True, "--realtime")

    @contextmanager
    def blaming(self, field: str) -> Iterator[None]:
        try:
            yield
        except PimaeError as error:
            self.mistakes[field] = for_the_page(error, self.station.folder.path)

    def blame(self, error: PimaeError) -> None:
        """A mistake that the scan itself found."""
        option = error.field if isinstance(error, InputError) else None
        with self.blaming(_FIELD_OF_OPTION.get(option or "", "")):
            raise error

    def _set(self, option: str, value: Any, flag: str, text: str | None = None) -> None:
        self.options[option] = value
        self._flags.append((flag, text))

    def _read(
        self, field: str, option: str, parse: Callable[[str], Any], flag: bool = True
    ) -> None:
        if text := self.fields[field].strip():
            with self.blaming(field):
                read_options({option: (value := parse(text))})
                self.options[option] = value
                self._flags += [(f"--{field}", text)] * flag
        elif field in ("size", "dwell"):
            self.mistakes[field] = f"give a {field}, such as {DEFAULTS[field]}"

    def _read_pattern(self, open_share: Callable[[Pattern], float] = lambda pattern: 1) -> None:
        """The percentage is of that share of the pattern's cells which is still unscanned."""
        with self.blaming("pattern"):
            require_known("pattern", name := self.fields["pattern"], KINDS)
            share = open_share(Pattern.parse(name if name in WITHOUT_PERCENTAGE else f"{name}50"))
            if name not in WITHOUT_PERCENTAGE:
                with self.blaming("masked"):
                    percent = number(self.fields["masked"].strip().rstrip("% "))
                    require_between("the percentage", percent, 0, 99.99)
                    name += f"{percent * share:.4f}".rstrip("0").rstrip(".")
            self._set("pattern", name, "--pattern", name)
        self._read("budget", "budget_s", parse_seconds)
        if self.fields["pattern"] == "auto" and not self.fields["budget"].strip():
            self.mistakes["budget"] = "say how long the scan may take, such as 10s"

    def _read_pixels(self) -> None:
        self._read_pattern()
        self._read("size", "size", _size)
        if self.fields["pattern"] != "auto":  # which chooses each pixel's time itself
            self._read("dwell", "dwell_s", parse_seconds)

    def _read_new(self) -> None:
        self._read_pixels()
        shape = self.options.get("size", (1, 1))
        with self.blaming("frames"):
            frames = continuous_frames(shape)
            if not self.fields["continuous"]:
                frames = whole("the number of frames", number(self.fields["frames"].strip()), 1)
            check_size(shape, frames)
            if frames > 1:
                self._set("frames", frames, "--frames", str(frames))
        if self.fields["timing"] and not self.station.plan.times_photons:
            self.mistakes["timing"] = "this rig's detector is not set up to time photons"
        elif self.fields["timing"]:
            self._set("timing", True, "--timing")
        if self.station.plan.simulated:
            self._read("scene", "scene", read_scene)
        if self.station.emulate:
            self._set("emulate", True, "--emulate")
        with self.blaming(""):
            if (known := self.station.calibration_in_force()) != self.station.rig_calibration:
                assert known
                here = known.parent == self.station.folder.path
                self._set("calibration", known, "--calibration", known.name if here else str(known))

    def _read_closer(self) -> None:
        require_known("way to go closer", self.fields["closer"], ("zoom", "extend"))
        self.station.require_own(run := self.station.folder.open(self.fields["of"]))
        box = read_region(self.fields["box"], run.header.shape)
        (self._read_zoom if self.fields["closer"] == "zoom" else self._read_extension)(run, box)

    def _read_zoom(self, run: Run, box: Region) -> None:
        self._read_pixels()
        self._set("zoom", box, "--zoom", "{},{},{}x{}".format(*box))
        self._set("of", run.path, "--of", run.path.name)
        if max(self.options.get("size", box[2:])) < (longer := max(box[2:])):
            self.mistakes["size"] = f"the box has {longer} pixels already; give at least as many"

    def _read_extension(self, run: Run, drawn: Region) -> None:
        """Only within what was scanned, or the reconstruction would fill the gap up to the box."""
        if not (run.complete or (run.visit_count and run.header.frames == 1)):
            raise InputError("time can be added to this run once it is finished; press Resume")
        if not (box := overlap(drawn, reached_region(run) or drawn)):
            raise InputError("nothing in the box was scanned, so there is nothing to add time to")
        if box != drawn:
            self.remarks.append("Time is added only to the part of the box that was scanned.")

        def open_share(pattern: Pattern) -> float:
            if pattern.kind == "auto":
                return 1
            mask = run.summed("counts", range(1))[1][0]
            self.scanned_pixels = int(mask[window(box)].sum())
            layout = PatternLayout.of(pattern, run.header.shape, region=box)
            if not (share := float((layout.cell_sums(mask) == 0).mean())):
                raise InputError("it finds no room in the box; Automatic can measure pixels again")
            return share

        self._read_pattern(open_share)
        self._set("extend", run.path, "--extend", run.path.name)
        self._set("region", box, "--roi", "{},{},{}x{}".format(*box))

    @property
    def command(self) -> str:
        """To be run in the console's folder."""
        words = ["pimae acquire"]
        for flag, text in self._flags:
            words += [flag] if text is None else [flag, as_typed(text)]
        return " ".join(words)
