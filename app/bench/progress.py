"""A scan's progress bar, which is one more listener."""

from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from pimae.core.events import Event, VisitsMeasured
from pimae.core.publisher import Publisher

_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"


@contextmanager
def progress_bar(events: Publisher, name: str) -> Iterator[None]:
    with tqdm(desc=name, total=1, bar_format=_FORMAT, delay=1, leave=False, disable=None) as bar:

        def show(event: Event) -> None:
            if isinstance(event, VisitsMeasured):
                bar.set_postfix_str(f"{event.total:,} visits", refresh=False)
                bar.update(event.done_share - bar.n)

        unsubscribe = events.subscribe(show)
        try:
            yield
        finally:
            unsubscribe()
