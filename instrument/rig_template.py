"""The commented rig file that `pimae rig init` writes."""

from pimae.core.tables import require_known
from pimae.instrument.rig_file import FORMAT_VERSION

_DRIVERS = {
    "scanner": {
        "mirrorcle": """\
address = "COM3"            # or "/dev/ttyUSB0"
# From your mirror's data sheet. Another mirror's values can break it, so there are no defaults.
# bias_v = ?
# max_difference_v = ?      # the lower of the two axes' ratings
# filter_hz = ?
# baud = 115200             # some controllers use 460800
""",
        "optotune-mre2": """\
address = "COM3"            # or "/dev/ttyACM0"
# baud = 115200
""",
        "keysight-33500b": """\
address = "TCPIP::generator-host::5025::SOCKET"   # channel 1 drives x, channel 2 y
# From your galvos' manual and the jumper on their drivers. There are no defaults.
# volts_per_degree = ?      # mechanical degrees
# max_angle_deg = ?         # mechanical angle at a command of 1
# max_slew_per_s = ?        # largest change of command in a second
""",
    },
    "detector": {
        "keysight-53220a": """\
address = "TCPIP::counter-host::5025::SOCKET"
threshold_v = 1.0           # about half the height of the detector's pulse into 50 ohms
# channel = 1
""",
        "srs-sr400": """\
address = "ASRL4::INSTR"    # COM4; or "ASRL/dev/ttyUSB1::INSTR", or "GPIB0::23::INSTR"
threshold_v = 0.1           # within 0.3 V either way, so attenuate TTL pulses
# edge = "rising"
# baud = 9600
""",
        "s15-tdc1": """\
address = "COM4"            # or "/dev/ttyACM1"
# level = "TTL"             # or "NIM"
# channel = 1
# sync_channel = 4          # for --timing: the laser's sync pulses
# laser_period_ns = 1000    # for --timing
""",
        "idq-id900": """\
address = "controller-host"
threshold_v = 0.5
sync_threshold_v = 0.5      # the laser's sync pulses go to START
laser_period_ns = 100
# bin_ps = 13
# high_resolution = true    # false without that licence, or above 25 MHz; then bin_ps = 100
# channel = 1
""",
    },
}
_DRIVERS["detector"]["keysight-53230a"] = _DRIVERS["detector"]["keysight-53220a"]


def rig_template(scanner: str, detector: str) -> str:
    scanner, detector = scanner.lower(), detector.lower()
    for role, name in (("scanner", scanner), ("detector", detector)):
        require_known(role, name, _DRIVERS[role])
    return f"""\
# Fill in every line that has a question mark, and remove its leading #.
# Rehearse with `pimae rig check --emulate`, then try the bench with `pimae rig check`.
format_version = {FORMAT_VERSION}
# calibration = "calibration.json"   # written by `pimae calibrate`

[scanner]
driver = "{scanner}"
{_DRIVERS["scanner"][scanner]}\
# limit = ?                 # largest command on either axis, up to 1; nothing beyond it is sent
# half_span = 0.25          # centre to edge of the field; by default the field spans the limit
# settle_ms = 5             # wait after each move, until `pimae calibrate lag` knows better

[detector]
driver = "{detector}"
{_DRIVERS["detector"][detector]}\
# max_rate_hz = 5e6         # a higher count rate stops the scan
"""
