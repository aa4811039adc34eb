"""Text and tables on the terminal. Names from the data are never read as markup."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fspipe.runtime.errors import printable

_PIPED_WIDTH = 160


def console(stderr: bool = False) -> Console:
    found = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not found.is_terminal:
        found.width = _PIPED_WIDTH
    return found


def say(text: str = "", style: str = "", stderr: bool = False) -> None:
    console(stderr).print(Text(printable(text), style), soft_wrap=True)


def heading(text: str) -> None:
    say()
    say(text, "bold")


def show_wide_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """As several tables if one would not fit. Each repeats the first column, which names the rows."""
    widths = [2 + max(cell_len(printable(row[at])) for row in [header, *rows]) for at in range(len(header))]
    room, parts = console().width, [[0]]
    for at in range(1, len(header)):
        if len(parts[-1]) > 1 and sum(widths[column] for column in [*parts[-1], at]) > room:
            parts.append([0])
        parts[-1].append(at)
    for part in parts:
        show_table([header[at] for at in part], [[row[at] for at in part] for row in rows])
        say()


def show_table(
    header: Sequence[str] | None, rows: Iterable[Sequence[object]], right: Sequence[int] = ()
) -> None:
    """An indented table. ``right`` has the positions of the columns of numbers."""
    cells = [[Text(printable("" if cell is None else str(cell))) for cell in row] for row in rows]
    if not cells:
        return
    table = Table(box=None, show_header=header is not None, header_style="dim", pad_edge=False)
    for position, title in enumerate(header or [""] * len(cells[0])):
        table.add_column(
            Text(printable(title)), justify="right" if position in right else "left", overflow="fold"
        )
    for row in cells:
        table.add_row(*row)
    out = console()
    with out.capture() as captured:
        out.print(Padding(table, (0, 0, 0, 2), expand=False))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)
