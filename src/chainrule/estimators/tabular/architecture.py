"""The architecture of a member.

It follows RealMLP (Holzmüller, Grinsztajn and Steinwart, "Better by Default", 2024): periodic
embeddings of numeric features, a learned scale on each input, and parametric activations.
"""

from collections.abc import Mapping
from itertools import pairwise

from chainrule.estimators.tabular.hyperparameters import Hyperparameters
from chainrule.formulas.activations import SELU, ReLU, SiLU, Sine, Tanh
from chainrule.formulas.losses import Loss, SigmoidCrossEntropy, SoftmaxCrossEntropy
from chainrule.layers.architecture import Architecture, Layer
from chainrule.layers.operations import (
    ApplyActivation,
    BlendedActivation,
    Dropout,
    ElementwiseOperation,
    Scale,
)
from chainrule.tables.encoder import TableEncoder
from chainrule.utils.arithmetic import round_up

EMBEDDING_WIDTH = 4
"""The number of values that the basis functions of one numeric feature are mixed into."""

MAX_EMBEDDED_FEATURES = 128
"""In a wider table, embeddings are expensive and mostly fit noise."""

MAX_SPARSE_WEIGHTS = 1 << 20

type Operations = tuple[ElementwiseOperation, ...]


def _make_layer(
    input_count: int,
    output_count: int,
    operations: Operations,
    *,
    weight_rate: float = 1.0,
    bias_rate: float = 0.1,
    scale_rate: float = 6.0,
    group_count: int = 1,
    has_weights: bool = True,
    has_bias: bool = True,
) -> Layer:
    """Return a layer with these factors on the learning rates of its parameters."""
    rates = {"W": weight_rate, "b": bias_rate, "alpha": 0.1, "scale": scale_rate}
    # The optimizer multiplies the decay by the rate's factor, which the division cancels.
    decays = {"W": 1, "b": 0, "alpha": 0.1, "scale": 1}
    return Layer(
        input_count,
        output_count,
        operations,
        group_count=group_count,
        has_weights=has_weights,
        has_bias=has_bias,
        learning_rate_factors=rates,
        weight_decay_factors={name: decays[name] / rate for name, rate in rates.items()},
    )


def _make_input_operations(settings: Hyperparameters) -> Operations:
    return (Scale(), Dropout(settings.input_dropout)) if settings.input_dropout else (Scale(),)


def _make_hidden_operations(settings: Hyperparameters, loss: Loss) -> Operations:
    activation: ElementwiseOperation = BlendedActivation(SiLU())
    if settings.activation == "relu":
        activation = ApplyActivation(ReLU())
    elif settings.activation == "sine":
        activation = ApplyActivation(Sine())
    elif settings.activation == "auto" and isinstance(
        loss, SoftmaxCrossEntropy | SigmoidCrossEntropy
    ):
        activation = BlendedActivation(SELU())
    return (activation, Dropout(settings.dropout)) if settings.dropout else (activation,)


def _make_embedding_branch(feature_count: int, settings: Hyperparameters) -> tuple[Layer, ...]:
    is_periodic = settings.embedding == "periodic"
    basis_count = feature_count * settings.frequency_count
    basis_layer = _make_layer(
        feature_count,
        basis_count,
        (ApplyActivation(Sine() if is_periodic else Tanh()),),
        weight_rate=2.0 if is_periodic else 0.1,
        bias_rate=0.3 if is_periodic else 0.1,
        group_count=feature_count,
    )
    mixing_layer = _make_layer(
        basis_count,
        feature_count * EMBEDDING_WIDTH,
        _make_input_operations(settings),
        weight_rate=0.5 * settings.mixing_gain,
        bias_rate=0.5,
        scale_rate=settings.scale_rate,
        group_count=feature_count,
    )
    return basis_layer, mixing_layer


def _make_scaling_branch(width: int, settings: Hyperparameters) -> tuple[Layer, ...]:
    # On a wide table, a fast scale would overwrite the initial scales from screening.
    scale_rate = 0.3 if width > MAX_EMBEDDED_FEATURES else settings.scale_rate
    operations = _make_input_operations(settings)
    layer = _make_layer(
        width, width, operations, scale_rate=scale_rate, has_weights=False, has_bias=False
    )
    return (layer,)


def _make_categorical_branch(encoder: TableEncoder, settings: Hyperparameters) -> tuple[Layer, ...]:
    input_count = int(encoder.lookup_offsets[-1])
    width = settings.category_width_factor * len(encoder.lookups)
    width = min(width, settings.hidden_sizes[0], MAX_SPARSE_WEIGHTS // input_count)
    width = round_up(max(width, 16), 8)
    operations = _make_input_operations(settings)
    return (_make_layer(input_count, width, operations, weight_rate=0.1, has_bias=False),)


def build_architecture(
    encoder: TableEncoder, output_count: int, loss: Loss, settings: Hyperparameters
) -> Architecture:
    """Return a branch for each kind of feature that the table has, followed by a dense trunk."""
    numeric_count = len(encoder.numeric_features)
    branches: dict[str, tuple[Layer, ...]] = {}
    if 0 < numeric_count <= MAX_EMBEDDED_FEATURES:
        branches[settings.embedding] = _make_embedding_branch(numeric_count, settings)
    if numeric_count:
        branches["numeric"] = _make_scaling_branch(numeric_count, settings)
    if encoder.binary_features:
        branches["binary"] = _make_scaling_branch(len(encoder.binary_features), settings)
    if encoder.lookup_offsets[-1]:
        branches["categorical"] = _make_categorical_branch(encoder, settings)

    operations = _make_hidden_operations(settings, loss)
    sizes = [sum(branch[-1].output_count for branch in branches.values()), *settings.hidden_sizes]
    trunk = [
        _make_layer(fan_in, fan_out, operations, weight_rate=fan_in**-0.5)
        for fan_in, fan_out in pairwise(sizes)
    ]
    trunk.append(_make_layer(sizes[-1], output_count, (), weight_rate=sizes[-1] ** -0.5))
    return Architecture(tuple(trunk), loss, tuple(branches.values()), tuple(branches))


def build_linear_architecture(
    input_counts: Mapping[str, int], output_count: int, loss: Loss
) -> Architecture:
    """Return a linear layer on each named matrix, and a trunk of one layer that adds them up."""
    branches = tuple(
        (Layer(count, output_count, has_bias=False),) for count in input_counts.values()
    )
    trunk = (Layer(len(branches) * output_count, output_count),)
    return Architecture(trunk, loss, branches, tuple(input_counts))
