from . import events
from .calibrating.guided import calibrate
from .core.calibration import Calibration
from .core.errors import DeviceError, InputError, PimaeError, SafetyError, StoreError
from .core.frame import Frame, Timebase
from .core.reconstruction import Reconstruction
from .core.time_tags import TimeTags
from .files.cutting import cut
from .files.exporting import export
from .files.importing import import_scan
from .instrument.protocols import (
    ClockedDetector,
    ClockedScanner,
    DataLost,
    Detector,
    Scanner,
    Shutter,
    Waveform,
)
from .points.clouds import CloudFile
from .points.scenes import objects
from .points.single_object import classify, embed, segment
from .points.teaching import teach
from .points.training import train_points
from .reconstructing.runs import fill, reconstruct
from .reports.run import Run
from .scan.acquiring import acquire, resume, start, start_resuming
from .scan.handle import Scan
from .training.images import train

__all__ = [
    "Calibration",
    "ClockedDetector",
    "ClockedScanner",
    "CloudFile",
    "DataLost",
    "Detector",
    "DeviceError",
    "Frame",
    "InputError",
    "PimaeError",
    "Reconstruction",
    "Run",
    "SafetyError",
    "Scan",
    "Scanner",
    "Shutter",
    "StoreError",
    "TimeTags",
    "Timebase",
    "Waveform",
    "acquire",
    "calibrate",
    "classify",
    "cut",
    "embed",
    "events",
    "export",
    "fill",
    "import_scan",
    "objects",
    "reconstruct",
    "resume",
    "segment",
    "start",
    "start_resuming",
    "teach",
    "train",
    "train_points",
]
