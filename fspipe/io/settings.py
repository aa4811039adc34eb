"""The ``data`` section of the configuration."""

import contextlib
import re
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

# The settings that each name one column, which is then no feature.
ROLES = ("target", "event", "exposure", "time", "weights", "group_by", "id")
BuiltIn = Literal["wine", "iris", "breast_cancer", "diabetes", "digits", "synthetic"]


def is_url(path: object) -> bool:
    return bool(re.match(r"[\w+]{2,}://", str(path)))


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


# YAML reads the names 2024, 0.5 and no as numbers and a boolean.
Name = str | bool | int | float
Names = Annotated[list[Name], BeforeValidator(lambda value: [] if value is None else _listed(value))]
PathText = Annotated[str, BeforeValidator(str)]


class Join(BaseModel):
    """A second table whose columns are added to the rows with the same key."""

    model_config = ConfigDict(extra="forbid")

    path: PathText = Field(description="The second table.")
    key: Name = Field(description="Its key column. The first table's has the same name, or is data.id.")
    sheet: Name | None = Field(None, description="Its worksheet, if it is in a workbook.")


class Synthetic(BaseModel):
    """The size of the built-in synthetic table."""

    model_config = ConfigDict(extra="forbid")

    rows: int = Field(500, ge=10, description="The number of rows.")
    informative: int = Field(5, ge=0, description="Columns that the target depends on.")
    redundant: int = Field(3, ge=0, description="Noisy copies of the informative columns.")
    noise: int = Field(22, ge=0, description="Columns unrelated to the target.")
    seed: int = Field(0, ge=0, description="The seed of the table, apart from the run's.")


class DataSettings(BaseModel):
    """Where the table is, how to read it, and what its columns are for."""

    model_config = ConfigDict(extra="forbid")

    name: BuiltIn | None = Field(None, description="A built-in data set, instead of a path.")
    path: PathText | None = Field(
        None, description="The file with the table, a Parquet folder or a database's URL."
    )
    query: str | None = Field(None, description="SQL that gives the table, if data.path is a database.")
    max_rows: int | None = Field(
        None, ge=1, description="Study a sample of at most this many rows, of whole groups or times."
    )
    target: Name | None = Field(
        None, description="The column to predict: its name, or its position from 0, with -1 for the last."
    )
    task: Literal["auto", "classification", "regression", "survival", "count"] = Field(
        "auto", description="Whether the target holds classes, numbers, durations or counts."
    )
    event: Name | None = Field(
        None, description="For survival: the column that says whether the duration ended in the event."
    )
    exposure: Name | None = Field(None, description="For counts: the column of the time or size at risk.")
    positive: Name | None = Field(
        None, description="The positive one of two classes, or the value of data.event that means the event."
    )
    drop: Names = Field([], description="Columns that are ruled out. Globs work.")
    group_by: Name | None = Field(
        None,
        description="A column of groups that never straddle a split, or none if the rows are independent.",
    )
    time: Name | None = Field(None, description="A column of dates or numbers: training precedes testing.")
    weights: Name | None = Field(None, description="A column of row weights.")
    id: Name | None = Field(None, description="A column that identifies rows, and is no feature.")
    transpose: bool = Field(False, description="Whether each row of the file is a feature, its name first.")
    join: Join | None = Field(None, description="{path, key} of a second table, such as clinical data.")
    test_path: list[PathText] | dict[PathText, PathText] | PathText | None = Field(
        None,
        union_mode="left_to_right",
        description="A file to validate on, a list of them, or a mapping of names to files: the holdout.",
    )
    sep: str | None = Field(
        None, description="The separator: one character, tab or space. Default: detected."
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark. Default: detected.")
    encoding: str | None = Field(None, description="The text encoding, such as cp1252. Default: UTF-8.")
    header: bool | int | None = Field(
        None, description="The line with the column names, from 1, or false for none. Default: detected."
    )
    sheet: Name | None = Field(None, description="The worksheet: its name, or its position from 0.")
    na_values: Annotated[list[Name] | None, BeforeValidator(_listed)] = Field(
        None, description="What marks a missing value, besides a blank. Replaces the usual NA, ? and so on."
    )
    categorical: Names = Field([], description="Columns that hold categories, whatever they look like.")
    numeric: Names = Field(
        [], description="Columns that hold numbers, despite leading zeros or the file's metadata."
    )
    below_limit: Literal["half", "limit", "zero"] | None = Field(
        None, description="What a value below a detection limit, such as <0.05, is read as."
    )
    first_year: int | None = Field(
        None, ge=1600, le=2200, description="The earliest year that a two-digit year can mean, such as 1930."
    )
    date_format: str | None = Field(None, description="How dates are written, such as %d/%m/%Y.")
    skip_rows: Annotated[list[int], BeforeValidator(_listed)] = Field(
        [], description="Data rows to leave out, such as units or totals: from 1, with -1 for the last."
    )
    synthetic: Synthetic | None = Field(
        None, description="For data=synthetic: {rows, informative, redundant, noise, seed}."
    )

    @property
    def declines_groups(self) -> bool:
        """Whether ``group_by`` is the word none or false. A column of that name takes precedence."""
        return self.group_by is not None and str(self.group_by).strip().casefold() in ("none", "false")

    @property
    def source_name(self) -> str:
        """What to call the table: its path, or the name of its database, which shows no password."""
        if not is_url(self.path):
            return self.path or str(self.name)
        return re.sub(r"^\S+?://([^?]*@)?[^/?]*|\?.*", "", str(self.path)).strip("/") or "query"

    @property
    def test_files(self) -> dict[str, str]:
        """The path of each validation file, by its given name, or else by its file's name if that tells it apart."""
        if isinstance(self.test_path, dict):
            return self.test_path
        paths = _listed(self.test_path or [])
        names = [PurePath(path).name for path in paths]
        if len(set(names)) < len(names):
            names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
        return dict(zip(names, paths, strict=True))

    @field_validator("sep")
    @classmethod
    def _one_character(cls, sep: str | None) -> str | None:
        sep = sep and {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}.get(sep, sep)
        if sep is not None and (len(sep) != 1 or not sep.isascii() or sep in '"\r\n'):
            raise ValueError("should be one ASCII character, or the word tab, space, comma or semicolon")
        return sep

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError("should be an encoding such as utf-8, cp1252 or utf-16") from None
        return encoding

    @field_validator("date_format")
    @classmethod
    def _readable_format(cls, form: str | None) -> str | None:
        if form is not None:
            with contextlib.suppress(ValueError, re.error):
                if datetime.strptime(datetime(2024, 3, 31, tzinfo=UTC).strftime(form), form).year == 2024:
                    return form
            raise ValueError("should be a format with a year, such as %d/%m/%Y")
        return form

    @field_validator("header")
    @classmethod
    def _line_number(cls, header: int | None) -> int | None:
        if header is not None and header is not False and header < 1:
            raise ValueError("should be a line number, where the first line is 1, or false for no header")
        return header

    @model_validator(mode="after")
    def _one_source(self) -> "DataSettings":
        if self.name and self.path:
            raise ValueError("data.name is a built-in data set and data.path is a file: set only one of them")
        if is_url(self.path) and not self.query:
            raise ValueError(
                "data.path is a URL. For a database, set data.query; a file must be downloaded first"
            )
        if self.synthetic and self.name != "synthetic":
            raise ValueError("data.synthetic applies only to data=synthetic")
        return self
