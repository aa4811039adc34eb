"""Stata, SAS and SPSS files."""

import pandas as pd

from fspipe.io.cells import label
from fspipe.io.layout import Request, named, require_size
from fspipe.runtime.errors import UserError, listing

STATISTICAL = {
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
}


def read_statistical(request: Request) -> pd.DataFrame:
    """Declared missing values are missing, and a column whose every value has a label holds those labels."""
    import pyreadstat  # only these formats need it

    read = getattr(pyreadstat, f"read_{STATISTICAL[request.path.suffix.lower()]}")
    options = {"encoding": request.settings.encoding} if request.settings.encoding else {}
    try:
        about = read(request.path, metadataonly=True, **options)[1]
        rows = about.number_rows or request.path.stat().st_size / 8 / max(about.number_columns, 1)
        require_size(rows, about.number_columns, bytes_a_cell=48.0)
        frame, about = read(request.path, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(error) from None
    partly = []
    for name, labels in about.variable_value_labels.items():
        labelled = frame[name].dropna().isin(list(labels))
        if labelled.all():
            frame[name] = frame[name].map(labels)
            request.categorical.add(label(name))
        elif labelled.any():
            partly.append(f"'{name}'")
    if partly:
        request.notes.append(
            f"Only some values have labels in {listing(partly, 5)}, so the values themselves are read. If a "
            "labelled one stands for no answer, list it in data.na_values."
        )
    if frame.columns.hasnans:
        raise UserError("A column has no name. Check that the file is complete.")
    return named(frame, frame.columns)
