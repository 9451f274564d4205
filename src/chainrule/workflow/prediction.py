"""The predictions of a saved model for a file, one block at a time."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from chainrule.tables.files import ReadOptions, write_table
from chainrule.utils.array_types import FloatArray
from chainrule.utils.atomic_write import write_atomically
from chainrule.workflow.columns import resolve_column_names
from chainrule.workflow.model_file import ModelFile
from chainrule.workflow.progress import ProgressCallback

SIGNIFICANT_DIGITS = 7  # The networks compute in float32, so further digits are noise.


class FilePredictions:
    """The predictions for each row of the file at `path`, as an iterable of frames.

    Parameters
    ----------
    model : ModelFile
    path : Path
    read_options : ReadOptions
    copied_columns : sequence of str, or None for all
        The columns to copy, unparsed, in front of the predictions.
    coverage : float
        The fraction of true values that the intervals should contain.
    quantile_levels : sequence of float
        The levels of further quantiles to predict.

    Attributes
    ----------
    row_count : int
        The number of rows predicted so far.
    """

    def __init__(
        self,
        model: ModelFile,
        path: Path,
        read_options: ReadOptions,
        copied_columns: Sequence[str] | None,
        coverage: float,
        quantile_levels: Sequence[float],
    ) -> None:
        self.row_count = 0
        self._model = model
        self._has_quantile_option = bool(quantile_levels)
        self._levels = {"low": (1 - coverage) / 2, "high": (1 + coverage) / 2}
        self._levels |= {f"quantile_{level}": level for level in quantile_levels}
        self._file = model.open_table(path, read_options)
        self._copied_fields = self._file.column_names
        if copied_columns is not None:
            self._copied_fields = resolve_column_names(self._file, copied_columns)

    @property
    def notes(self) -> list[str]:
        """What reading and predicting have left out or assumed so far."""
        return self._file.log.notes

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for block in self._model.iter_blocks(self._file, ignored_fields=self._copied_fields):
            predictions = self._predict(block.features)
            names = _rename_copies(self._copied_fields, predictions.columns)
            cells = block.raw.with_mixed_as_text().frame if names else block.raw.frame
            copies = [cells[field].alias(name) for field, name in names.items()]
            self.row_count += len(predictions)
            yield pl.DataFrame([*copies, *predictions])

    def save(self, path: Path, report_progress: ProgressCallback) -> None:
        """Write the predictions atomically, in the format of the suffix of `path`."""

        def iter_blocks() -> Iterator[pl.DataFrame]:
            for block in self:
                report_progress(self._file.fraction_read)
                yield block

        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            write_table(iter_blocks(), file, path.name)

    def _predict(self, features: pl.DataFrame) -> pl.DataFrame:
        if features.is_empty():
            # Models refuse zero rows, but the result must still have its columns.
            return self._predict(features.clear(1).fill_null(0)).clear()
        fitted = self._model.fitted
        X = self._model.to_model_input(features)
        outputs, quantiles = fitted.predict_with_quantiles(X, list(self._levels.values()))
        if quantiles is None and self._has_quantile_option:
            kind = type(fitted.estimator).__name__
            raise ValueError(
                f"--quantiles needs a TabularRegressor, but {self._model.path} is a {kind}."
            )
        if fitted.task == "classification":
            return self._tabulate_classes(outputs)
        if fitted.task == "multilabel" and fitted.encoder is not None:
            probabilities = outputs.astype(np.float32)
            return self._tabulate_outputs(
                {"prediction": outputs > 0.5, "probability": probabilities}
            )
        results = {"prediction": outputs}
        if quantiles is not None:
            is_finite = np.isfinite(quantiles)
            for index, name in enumerate(self._levels):
                results[name] = np.where(is_finite[..., index], quantiles[..., index], np.nan)
                if not is_finite[..., index].all():
                    self._file.log.add_note(
                        f"The model saw too few rows to estimate {name!r}, so it is left empty."
                    )
        if fitted.target_scale is not None:
            # The digits count from the spread of the target, so an offset of 1e9 keeps decimals.
            integer_digits = math.floor(math.log10(fitted.target_scale or 1)) + 1
            decimals = SIGNIFICANT_DIGITS - integer_digits
            results = {name: values.round(decimals) for name, values in results.items()}
        return self._tabulate_outputs(results).fill_nan(None)

    def _tabulate_classes(self, probabilities: FloatArray) -> pl.DataFrame:
        fitted = self._model.fitted
        assert fitted.classes is not None
        classes = pl.Series(fitted.classes.tolist())
        labels = classes.gather(probabilities.argmax(axis=1)).alias("prediction")
        if not fitted.has_probabilities:
            return labels.to_frame()
        names = ("probability_" + classes.cast(pl.String)).to_list()
        table = pl.from_numpy(probabilities.astype(np.float32), names, orient="row")
        return table.insert_column(0, labels)

    def _tabulate_outputs(self, results: dict[str, np.ndarray]) -> pl.DataFrame:
        """Return a column for each output of each result, of shape (row_count, output_count)."""
        output_count = results["prediction"].shape[1]
        suffixes = [""]
        if output_count > 1:
            suffixes = [f"_{name}" for name in self._model.target_names or range(output_count)]
        return pl.DataFrame(
            {
                name + suffix: values[:, index]
                for index, suffix in enumerate(suffixes)
                for name, values in results.items()
            }
        )


def _rename_copies(copied_names: list[str], result_names: list[str]) -> dict[str, str]:
    """Return the output name of each copy: ``input_low`` for ``low``, if a result has that name."""
    used_names = {*copied_names, *result_names}
    conflicts = {*copied_names} & {*result_names}
    output_names = {}
    for name in copied_names:
        output_name = name
        while name in conflicts and output_name in used_names:
            output_name = f"input_{output_name}"
        output_names[name] = output_name
    return output_names
