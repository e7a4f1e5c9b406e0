"""How a training went, as a line of text and as curves."""

from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from pimae.core.messages import warn
from pimae.core.ranks import rank_and_count
from pimae.reconstruction.learning.loop import History
from pimae.reports import figures


@dataclass(frozen=True)
class Outcome:
    """What `train` or `train_points` made. Printing it gives a summary in one line."""

    weights: Path
    """The path of the new weights."""
    curves: Path
    """The path of the figure of the training's progress."""
    history: History
    """That figure's numbers, as the lists `steps`, `training_loss` and `validation_loss`."""
    measure: str
    """What `validation_loss` measures, such as "loss" or "error rate"."""

    def __str__(self) -> str:
        steps, values, kept = self.history.steps, self.history.validation_loss, self.history.kept
        if not steps[kept]:
            return (
                f"saved {self.weights} and {self.curves}; training did not clearly lower the "
                f"validation {self.measure}, so these are the weights that it began with"
            )
        when = "the end" if kept < 0 else f"step {steps[kept]}, which is kept"
        return (
            f"saved {self.weights} and {self.curves}; validation {self.measure} {values[0]:.4f} "
            f"at step {steps[0]}, {values[kept]:.4f} at {when}"
        )


def report(history: History, out: Path, measure: str = "loss") -> Outcome | None:
    """Draws the curves beside the weights, in the one process that saves them."""
    if rank_and_count()[0]:
        return None
    if history.validation_loss[history.kept] > history.validation_loss[0] + 1:
        warn("training made the weights far worse; lower its rate")
    figures.save(_curves(history, measure), curves := figures.beside(out))
    return Outcome(out, curves, history, measure)


def _curves(history: History, measure: str) -> Figure:
    figure = Figure((8, 3.5), layout="constrained")
    training, validation = figure.subplots(1, 2)
    training.plot(history.steps, history.training_loss)
    training.set(xlabel="step", title="training loss")
    validation.plot(history.steps, history.validation_loss, "o-", markevery=[history.kept])
    validation.set(xlabel="step", title=f"validation {measure}")
    return figure
