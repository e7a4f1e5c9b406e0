"""The sparse histograms of a row of gates, built while their photons stream in."""

import numpy as np

_ROWS_BEFORE_MERGING = 2**22


def narrow(values: np.ndarray) -> np.ndarray:
    """In 32 bits where those suffice, as a fast stream's time goes mostly into filling memory."""
    return values.astype(np.int32 if values.max(initial=0) < 2**31 else np.int64, copy=False)


class GateHistograms:
    """Photons come gate after gate, so only the last gate's rows ever need to be merged."""

    def __init__(self, channels: int) -> None:
        self._bits = (channels - 1).bit_length()
        self._closed: list[tuple[np.ndarray, ...]] = []
        self._open_gate = 0
        self._open = [(np.empty(0, np.int64),) * 2]
        """That gate's bins and their counts. A bin is a tick with its channel's bits below it."""

    def add(self, first: int, lengths: np.ndarray, tick: np.ndarray, channel: np.ndarray) -> None:
        """The gates from `first` on own `lengths` of these photons each."""
        if not len(tick):
            return
        width = int(tick.max()).bit_length() + self._bits
        kind: type = np.int32 if len(lengths) << width < 2**31 else np.int64
        keys = (np.arange(len(lengths), dtype=kind) << width).repeat(lengths)
        keys |= tick.astype(kind) << self._bits
        keys, counts = np.unique(keys | channel if self._bits else keys, return_counts=True)
        gate, bins = (keys >> width) + first, keys & (1 << width) - 1
        begun, last = np.searchsorted(gate, np.array([self._open_gate + 1, gate[-1]], kind))
        self._open.append((bins[:begun], counts[:begun]))
        if begun < len(gate):
            self._closed.append(self._rows_of_open_gate())
            self._closed.append(self._rows(gate[begun:last], bins[begun:last], counts[begun:last]))
            self._open_gate, self._open = int(gate[-1]), [(bins[last:], counts[last:])]
        elif sum(len(each) for each, _ in self._open[1:]) > max(
            _ROWS_BEFORE_MERGING, len(self._open[0][0])
        ):
            self._merge()

    def _merge(self) -> None:
        bins, counts = map(np.concatenate, zip(*self._open, strict=True))
        order = np.argsort(bins, kind="stable")  # quick, as each part is in order already
        firsts = np.flatnonzero(np.diff(bins := bins[order], prepend=-1))
        self._open = [(bins[firsts], np.add.reduceat(counts[order], firsts))]

    def _rows_of_open_gate(self) -> tuple[np.ndarray, ...]:
        self._merge()
        ((bins, counts),) = self._open
        return self._rows(np.full(len(bins), self._open_gate), bins, counts)

    def _rows(self, gate: np.ndarray, bins: np.ndarray, counts: np.ndarray) -> tuple:
        channel = [(bins & (1 << self._bits) - 1).astype(np.int8)] if self._bits else []
        return narrow(gate), narrow(bins >> self._bits), narrow(counts), *channel

    def columns(self) -> tuple[np.ndarray, ...]:
        """Gate, tick and photons; and the channel, if there are several."""
        parts = *self._closed, self._rows_of_open_gate()
        return tuple(map(np.concatenate, zip(*parts, strict=True)))
