"""PicoQuant's 32-bit records, as its newer taggers send them and PTU files hold them."""

import numpy as np

T3_TIME_BITS, T2_TIME_BITS = 10, 25
"""The rest of a T3 record is, from the top: special 1, channel 6, bin 15. T2 has no bin."""
SPECIAL, OVERFLOW = 0x40, 0x7F
"""In a record's top seven bits."""


def encode(
    times: np.ndarray, fields: np.ndarray, last_time: int = 0, bits: int = T3_TIME_BITS
) -> np.ndarray:
    """Events in order, with overflow records before them. `fields` are all bits but the time."""
    most = (1 << bits) - 1
    wrapped = np.diff(times >> bits, prepend=last_time >> bits)
    overflows = -(-wrapped // most)
    records = np.full(len(times) + overflows.sum(), OVERFLOW << 25 | most, np.uint32)
    places = np.cumsum(overflows + 1) - 1
    records[places] = fields | times & most
    records[places[wrapped > 0] - 1] = OVERFLOW << 25 | (wrapped[wrapped > 0] - 1) % most + 1
    return records
