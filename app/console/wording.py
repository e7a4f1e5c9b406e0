"""The jobs' messages advise on flags and commands. On the page they name its own controls."""

import os
import re
from pathlib import Path

_ON_THE_PAGE = {
    r"run `pimae rig check`, which does both": "start and stop an alignment, which does both",
    r"run `pimae calibrate lag`": "measure the mirror's settling under Calibrate",
    r"`pimae calibrate all` makes one": "you can make one under Calibrate",
    r"run `pimae reconstruct` on it": "press Reconstruct",
    r"use --pattern raster": "choose the pattern Raster",
    r"acquire with --timing": "scan with Timing ticked",
    r"give --size (\d+)": r"give the size \1",
    r"--budget can": "a longer time budget can",
    r"; give --rig, or another --out": "; start the console in another folder to rehearse",
    r"give a file with them as --rig": "start the console with a rig file that has them",
    r"; import it with --dwell": "; import it again with its dwell",
    r"Give it in degrees as --field.*": "Import the scan again with its field of view, or "
    "calibrate the rig's geometry before you scan",
    r", or give --other-rate": "",
    r"; `pimae (import|watch|reconstruct --out)` [\w ]+": "",
}


def for_the_page(message: object, folder: Path) -> str:
    """Runs go by their names, without the console's `folder`."""
    text = str(message).replace(f"{folder}{os.sep}", "")
    for advice, instead in _ON_THE_PAGE.items():
        text = re.sub(advice, instead, text)
    return text
