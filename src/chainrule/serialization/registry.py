"""The stored name of every class and field that a model file or a pickle may contain.

The keys in this module are the file format. When a class or an attribute is renamed, only the
value changes. When a field is added, removed or changes meaning, `migrations` needs an entry.
Loading a model file constructs the classes listed here and no others.
"""

import dataclasses
import pkgutil
from collections.abc import Mapping
from typing import Any, NamedTuple

from chainrule.formulas.activations import ACTIVATIONS
from chainrule.formulas.losses import COLUMN_LOSSES, LOSSES
from chainrule.formulas.normalizations import NORMALIZATIONS
from chainrule.formulas.optimizers import MATRIX_OPTIMIZERS, OPTIMIZERS
from chainrule.formulas.schedules import SCHEDULES


class StoredClass(NamedTuple):
    """A class that may be stored."""

    path: str
    """``module:class``. A string, so that loading a `Network` does not import scikit-learn."""

    attribute_names: Mapping[str, str]
    """The attribute, which is also the constructor's parameter, for each stored field name."""

    def import_class(self) -> Any:
        """Import and return the class."""
        return pkgutil.resolve_name(self.path)


def _declare_class(path: str, /, *field_names: str, **renamed_fields: str) -> StoredClass:
    """Declare fields stored under their attribute's name, then ``stored_name="attribute"``."""
    attribute_names = {name: name for name in field_names} | renamed_fields
    return StoredClass(f"chainrule.{path}", attribute_names)


def _get_class_path(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def _declare_formulas(family: str, classes: Mapping[str, Any]) -> dict[str, StoredClass]:
    """Declare built-in formulas. Their names and parameters are public API, so they are stable."""
    stored_classes = {}
    for name, cls in classes.items():
        field_names = {field.name: field.name for field in dataclasses.fields(cls) if field.init}
        stored_classes[f"{family}.{name}"] = StoredClass(_get_class_path(cls), field_names)
    return stored_classes


_NETWORK_CLASSES = {
    "Activate": _declare_class("layers.operations:ApplyActivation", g="activation"),
    "Blend": _declare_class("layers.operations:BlendedActivation", g="activation"),
    "Dropout": _declare_class("layers.operations:Dropout", "rate"),
    "Scale": _declare_class("layers.operations:Scale"),
    "Shift": _declare_class("layers.operations:Shift"),
    "Stage": _declare_class(
        "layers.architecture:Layer",
        inputs="input_count",
        outputs="output_count",
        maps="operations",
        groups="group_count",
        link="has_weights",
        bias="has_bias",
        rates="learning_rate_factors",
        decays="weight_decay_factors",
        normalization="normalization",
        skip="has_skip_connection",
    ),
    "Architecture": _declare_class(
        "layers.architecture:Architecture",
        "trunk",
        "loss",
        "branches",
        "branch_names",
        "input_dropout",
    ),
    "Model": _declare_class(
        "engines.model:Model", "architecture", "parameters", "engine", "n_threads"
    ),
    "TrainingState": _declare_class(
        "training.state:TrainingState",
        "step",
        "epoch",
        "untrained_layers",
        names="state_names",
        memory="optimizer_state",
        rate_factor="learning_rate_factor",
    ),
    "Network": _declare_class(
        "network.network:Network",
        "sizes",
        "activations",
        "dropout",
        "input_dropout",
        "residual",
        "normalization",
        "loss",
        "l2",
        "seed",
        "precision",
        "engine",
        "device",
        "n_threads",
        "weights",
        "biases",
        "scales",
        "shifts",
        "state",
    ),
}

_TABLE_CLASSES = {
    "ColumnSummary": _declare_class(
        "tables.columns:ColumnSummary", "name", "kind", "missing", "detail"
    ),
    "Curve": _declare_class(
        "tables.features:PiecewiseLinearFeature",
        "knots",
        "values",
        "subtracted_column_index",
        column="column_index",
        part="date_part",
        fill="missing_value",
    ),
    "Marks": _declare_class("tables.features:ValueLookup", "values", column="column_index"),
    "Levels": _declare_class("tables.features:CategoryLookup", "labels", column="column_index"),
    "TableEncoder": _declare_class(
        "tables.encoder:TableEncoder",
        "schema",
        "lookups",
        "sparse_matrix_feature",
        "linear_features",
        columns="column_summaries",
        named="has_column_names",
        numbers="numeric_features",
        flags="binary_features",
    ),
    "TextFeature": _declare_class("tables.text:TextFeature", "column_index", "buckets", "weights"),
    "SparseMatrixFeature": _declare_class(
        "tables.sparse_matrices:SparseMatrixFeature", "column_count", "column_indices", "scales"
    ),
    "ColumnSchema": _declare_class(
        "tables.schema:ColumnSchema",
        "name",
        "kind",
        "decimal_mark",
        "unit",
        "currency",
        "has_multipliers",
        "min_bare_magnitude",
        "date_order",
        "max_year",
        "time_zone",
        "labels",
        "keep_case",
    ),
    "TableSchema": _declare_class(
        "tables.schema:TableSchema", "columns", "separator", "missing", "encoding"
    ),
}

# An estimator's constructor parameters are public API, and are stored under their own names.
_MLP_FIELDS = (
    "network_",
    "n_features_in_",
    "feature_names_in_",
    "n_iter_",
    "t_",
    "loss_",
    "loss_curve_",
    "best_loss_",
    "validation_scores_",
    "best_validation_score_",
    "_no_improvement_count",
    "_loss_to_beat",
)
_MLP_CLASSES = {
    "MLPClassifier": _declare_class(
        "estimators.mlp.classifier:MLPClassifier",
        *_MLP_FIELDS,
        "classes_",
        "_multilabel",
        "_sparse_labels",
    ),
    "MLPRegressor": _declare_class("estimators.mlp.regressor:MLPRegressor", *_MLP_FIELDS),
}

_TABULAR_FIELDS = (
    "encoder_",
    "members_",
    "member_weights_",
    "typical_row_",
    "n_features_in_",
    "feature_names_in_",
    "feature_importances_",
    "history_",
    "oof_score_",
    "oof_loss_",
    "oof_metrics_",
    "portfolio_",
)
_TABULAR_CLASSES = {
    "PlainNetwork": _declare_class(
        "estimators.tabular.plain:PlainNetwork",
        "hidden",
        "activation",
        "optimizer",
        "l2",
        "epochs",
        "learning_rate",
        "batch_size",
    ),
    "TabularClassifier": _declare_class(
        "estimators.tabular.classifier:TabularClassifier", *_TABULAR_FIELDS, "classes_"
    ),
    "TabularRegressor": _declare_class(
        "estimators.tabular.regressor:TabularRegressor",
        *_TABULAR_FIELDS,
        "target_mean_",
        "target_scale_",
        "lower_bound_",
        "scale_members_",
        "residual_bin_centers_",
        "residuals_",
    ),
}

STORED_CLASSES = {
    **_declare_formulas("activation", ACTIVATIONS),
    **_declare_formulas("loss", LOSSES | COLUMN_LOSSES),
    **_declare_formulas("normalization", NORMALIZATIONS),
    **_declare_formulas("optimizer", OPTIMIZERS | MATRIX_OPTIMIZERS),
    **_declare_formulas("schedule", SCHEDULES),
    **_NETWORK_CLASSES,
    **_TABLE_CLASSES,
    **_MLP_CLASSES,
    **_TABULAR_CLASSES,
}
_STORED_NAMES = {stored_class.path: name for name, stored_class in STORED_CLASSES.items()}


def get_stored_name(cls: type) -> str | None:
    """Return the stored name of exactly this class, or None. A subclass has no stored name."""
    return _STORED_NAMES.get(_get_class_path(cls))
