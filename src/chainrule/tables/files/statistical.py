"""The reader of Stata, SPSS and SAS files, through the optional package pyreadstat."""

from collections.abc import Mapping

import polars as pl

from chainrule.tables.files.reader import FrameReader, ReadRequest

# The program that writes each suffix, and the function of pyreadstat that reads it.
_FORMATS = {
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}


class StatisticalReader(FrameReader):
    """Read values that have a label as that label, and declared missing values as missing."""

    def __init__(self, request: ReadRequest) -> None:
        self.format_name, self._function_name = _FORMATS[request.path.suffix.lower()]
        super().__init__(request)

    def load_frame(self, request: ReadRequest) -> pl.DataFrame:
        try:
            import pyreadstat
        except ImportError:
            raise request.log.make_error(
                f"reading a {self.format_name} file needs pyreadstat: pip install pyreadstat"
            ) from None
        read_file = getattr(pyreadstat, self._function_name)
        # These formats record their encoding, so that of a model's training file must not apply.
        frame, metadata = read_file(request.path, output_format="polars")
        labeled_columns = [
            _apply_value_labels(frame[name], labels)
            for name, labels in metadata.variable_value_labels.items()
        ]
        labeled_frame: pl.DataFrame = frame.with_columns(labeled_columns)
        return labeled_frame


def _apply_value_labels(column: pl.Series, labels: Mapping[object, str]) -> pl.Series:
    """Replace each code that has a label. A column with other values too has mixed cells."""
    values = set(column.drop_nulls().unique())
    if values.isdisjoint(labels):
        return column
    cells = [labels.get(value, value) for value in column]
    if values <= labels.keys():
        return pl.Series(column.name, cells, pl.Categorical)
    return pl.Series(column.name, cells, pl.String if column.dtype == pl.String else pl.Object)
