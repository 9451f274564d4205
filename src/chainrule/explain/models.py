"""The walkthrough of some rows through any fitted model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from chainrule.data.validation import validate_examples
from chainrule.engines.model import Model
from chainrule.estimators.fitted_model import FittedModel, inspect_model
from chainrule.explain.input_labels import format_raw_inputs, list_input_names
from chainrule.explain.walkthrough.annotations import Annotations
from chainrule.explain.walkthrough.document import Walkthrough
from chainrule.explain.walkthrough.evaluation import find_descending_rate
from chainrule.formulas.activations import Activation
from chainrule.formulas.namespace import Array, Namespace
from chainrule.layers.architecture import Architecture, Layer
from chainrule.layers.operations import ApplyActivation, BlendedActivation
from chainrule.network.trace import record_trace
from chainrule.utils.array_types import FloatArray

INITIAL_LEARNING_RATE = 0.01


@dataclass(frozen=True, eq=False)
class Blended(Activation):
    """A `BlendedActivation` whose learned α is held fixed, which makes it a plain activation."""

    operation: BlendedActivation
    alpha: FloatArray

    def value(self, xp: Namespace, z: Array) -> Array:
        return self.operation.forward(xp, z, {"alpha": self.alpha})

    def slope(self, xp: Namespace, z: Array, a: Array) -> Array:
        return self.operation.backward(xp, z, a, 1, {"alpha": self.alpha})[0]


def explain_model(
    model: object, X: object, y: ArrayLike, target_names: Sequence[str] = ()
) -> Walkthrough:
    """Backpropagate the loss of some rows in float64, without the model's penalty or dropout.

    Of an ensemble, the dense layers of one member are traced.

    Parameters
    ----------
    model : object
        A `Network` or a fitted estimator.
    X, y : array-like
        As for the model's ``fit``.
    target_names : sequence of str
        The name of each output of a regression.
    """
    fitted = inspect_model(model)
    member_index = _select_member(fitted)
    member = fitted.members[member_index]
    encoded_inputs = fitted.encode_inputs(X, member_index)
    features = np.hstack([x.toarray() if sparse.issparse(x) else x for x in encoded_inputs])
    inputs = (
        member.compute_trunk_inputs(encoded_inputs) if member.architecture.branches else features
    )
    reads_features = np.array_equal(inputs, features, equal_nan=True)

    trunk = _convert_trunk(member)
    targets = fitted.encode_targets(np.asarray(y))
    examples = validate_examples(inputs, targets, None, trunk.architecture, np.float64)
    trace = record_trace(trunk, examples, l2=0.0)

    notes = _list_notes(fitted, member_index, reads_features)
    annotations = Annotations(omitted_l2=fitted.l2, notes=notes)
    input_names = fitted.feature_names if reads_features else None
    if fitted.encoder and reads_features:
        input_names = list_input_names(fitted.encoder)
        annotations = annotations._replace(raw_inputs=format_raw_inputs(fitted.encoder, X))
    output_count = trace.sizes[-1]
    output_names: Sequence[object] | None = None
    if fitted.classes is not None:
        output_names = list(fitted.classes[-output_count:])  # one output is the second class
    else:
        output_names = target_names if len(target_names) == output_count else None
        predictions = trace.layers[-1].A
        raw_predictions = fitted.decode_values(predictions)
        if trace.Y.shape == raw_predictions.shape and (raw_predictions != predictions).any():
            raw_targets = np.asarray(y, np.float64).reshape(trace.Y.shape)
            annotations = annotations._replace(
                raw_targets=raw_targets, raw_predictions=raw_predictions
            )
    return Walkthrough(
        trace,
        learning_rate=find_descending_rate(trace, INITIAL_LEARNING_RATE),
        input_names=input_names,
        output_names=output_names,
        annotations=annotations,
    )


def _select_member(fitted: FittedModel) -> int:
    """Return the index of the first member with a hidden layer, if possible one with a weight."""
    candidates = [*fitted.weighted_members, *fitted.members]
    networks = (member for member in candidates if len(member.architecture.trunk) > 1)
    return fitted.members.index(next(networks, fitted.members[0]))


def _list_notes(fitted: FittedModel, member_index: int, reads_features: bool) -> tuple[str, ...]:
    notes = []
    if len(fitted.members) > 1:
        notes.append(
            f"This is member {member_index + 1} of the {len(fitted.members)} networks that the "
            "model combines, so its output is not the model's prediction."
        )
    if not reads_features:
        notes.append(
            "The inputs shown are learned embeddings of the columns. The parameters of those "
            "embeddings and of the activations are held fixed."
        )
    return tuple(notes)


def _convert_trunk(member: Model) -> Model:
    """Return the member's trunk in float64, in the form that a `Trace` can describe."""
    layers = []
    parameters: list[FloatArray] = []
    for layer, arrays in zip(member.architecture.trunk, member.trunk_parameters, strict=True):
        layers.append(_fix_activation(layer, arrays))
        parameters += [
            array.astype(np.float64) for name, array in arrays.items() if name != "alpha"
        ]
    return Model(Architecture(tuple(layers), member.architecture.loss), parameters, "array")


def _fix_activation(layer: Layer, arrays: Mapping[str, FloatArray]) -> Layer:
    """Return ``layer`` without dropout or frozen parameters, and with any learned α held fixed."""
    operations = [
        ApplyActivation(Blended(operation, arrays["alpha"].astype(np.float64)))
        if isinstance(operation, BlendedActivation)
        else operation
        for operation in layer.operations
        if not operation.is_stochastic
    ]
    return replace(layer, operations=tuple(operations), learning_rate_factors={})
