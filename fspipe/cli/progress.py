"""Progress with time remaining: bars on a terminal, plain lines elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from time import monotonic

from numba.core import event
from rich import progress as bars

from fspipe.cli.screen import console, say
from fspipe.report.wording import duration
from fspipe.runtime.progress import Progress

_SECONDS_A_LINE = 5.0


class TerminalProgress(Progress):
    _bars: bars.Progress | None = None
    _depth = 0

    @contextmanager
    def task(self, label: str, total: int | None) -> Iterator[Callable[[int], None]]:
        draw = self._as_bar if console(stderr=True).is_terminal else self._as_lines
        self._depth += 1
        try:
            yield from draw(label, total)
        finally:
            self._depth -= 1

    def _as_bar(self, label: str, total: int | None) -> Iterator[Callable[[int], None]]:
        shown = self._bars or bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            bars.TimeRemainingColumn(),
            console=console(stderr=True),
            transient=True,
        )
        outer, self._bars = self._bars, shown
        task = shown.add_task(label, total=total)
        shown.start()
        try:
            yield lambda steps: shown.advance(task, steps)
        finally:
            shown.remove_task(task)
            self._bars = outer
            if outer is None:
                shown.stop()

    def _as_lines(self, label: str, total: int | None) -> Iterator[Callable[[int], None]]:
        started = said = monotonic()
        done, done_before, outermost = 0, 0, self._depth == 1

        def advance(steps: int) -> None:
            nonlocal done, done_before, said
            done, now = done + steps, monotonic()
            if total and done >= total:
                if outermost:
                    say(f"{label}: {done:,}/{total:,} in {duration(now - started)}", stderr=True)
            elif done > done_before and now - said >= max(_SECONDS_A_LINE, (now - started) / 10):
                # The pace since the last line, as the first steps also pay for compiling and for workers.
                left = (total - done) * (now - said) / (done - done_before) if total else 0.0
                share = f"/{total:,}, about {duration(left)} left" if total else ""
                say(f"{label}: {done:,}{share}", stderr=True)
                said, done_before = now, done

        yield advance


class _CompileNotice(event.Listener):
    said = False

    def on_start(self, _: event.Event) -> None:
        if not self.said:
            self.said = True
            say("Compiling fast routines. This takes 5 to 20 seconds, on first use only.", "dim", stderr=True)

    def on_end(self, _: event.Event) -> None:
        pass


@cache
def announce_compiling() -> None:
    event.register("numba:compile", _CompileNotice())
