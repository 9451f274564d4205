"""The record of every value that one pass of backpropagation computes."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from chainrule.engines.job import Examples, sum_sample_weights
from chainrule.engines.model import Model
from chainrule.engines.results import LayerSignals
from chainrule.formulas.activations import Activation
from chainrule.formulas.losses import LinkedLoss, Loss, Projection
from chainrule.formulas.namespace import NumpyNamespace
from chainrule.formulas.normalizations import Normalization
from chainrule.layers.architecture import Layer
from chainrule.network.theta import to_thetas
from chainrule.utils.array_types import FloatArray

if TYPE_CHECKING:
    from chainrule.explain.walkthrough.document import Walkthrough


@dataclass(frozen=True)
class LayerTrace:
    """One layer in batch notation. Values and their derivatives have shape (rows, units).

    The layer computes Z = inputs @ W + b, and A = g(Z). With normalization, the activation reads
    N = scale·Ẑ + shift instead of Z. With a skip connection, A = inputs + G, where G = g(N).
    """

    W: FloatArray
    b: FloatArray
    activation: Activation
    Z: FloatArray
    A: FloatArray
    dA: FloatArray
    """∂C/∂A."""
    delta: FloatArray
    """δ = ∂C/∂Z. It includes the cost's factor 1/m."""
    dW: FloatArray
    """∂C/∂W, including the penalty."""
    db: FloatArray
    """∂C/∂b."""
    normalization: Normalization | None = None
    """Without it, the next six attributes are None. RMS normalization has no shift."""
    Z_hat: FloatArray | None = None
    """Ẑ = (Z - μ)/σ."""
    dZ_hat: FloatArray | None = None
    """∂C/∂Ẑ."""
    scale: FloatArray | None = None
    shift: FloatArray | None = None
    dscale: FloatArray | None = None
    dshift: FloatArray | None = None
    G: FloatArray | None = None
    """The activation's output before the inputs are added. None without a skip connection."""

    @property
    def has_skip_connection(self) -> bool:
        """Whether A = inputs + G."""
        return self.G is not None

    @property
    def N(self) -> FloatArray:
        """The activation's input: scale·Ẑ + shift, or Z without normalization."""
        if self.Z_hat is None or self.scale is None:
            return self.Z
        scaled: FloatArray = self.Z_hat * self.scale
        return scaled if self.shift is None else scaled + self.shift

    @property
    def slope(self) -> FloatArray:
        """g'(N), the factor from ∂C/∂A to ∂C/∂N. It is 1 where the loss includes the activation."""
        xp: Any = NumpyNamespace(self.Z.dtype)
        activated = self.A if self.G is None else self.G
        with np.errstate(all="ignore"):
            return np.full_like(self.Z, self.activation.slope(xp, self.N, activated))


@dataclass(frozen=True)
class ExampleStep:
    """One iteration of the course's loop over examples. Keys are layer numbers; 1 is the input."""

    index: int
    a: dict[int, FloatArray]
    """Activations, with a₀ = 1 in front in all layers but the last."""
    z: dict[int, FloatArray]
    delta: dict[int, FloatArray]
    """This example's δ, without the 1/m. There is no δ[1]."""
    Delta: dict[int, FloatArray]
    """Δ[l], summed over the examples so far."""
    D: dict[int, FloatArray]
    """Δ/m + (λ/m)Θ, the bias column unpenalized. After the last example it is the gradient."""


@dataclass(frozen=True, repr=False)
class Trace:
    """The result of `Network.backprop`. ``layers[0]`` is the first hidden layer.

    Print it for every step as text. In Jupyter it displays as the page that `save_html` writes.
    """

    X: FloatArray
    Y: FloatArray
    """Shape (rows, targets). Class indices are shown one-hot. Or the ``output_gradient``."""
    loss: Loss
    l2: float
    m: float
    """The number of rows, or the sum of their weights."""
    cost: float
    penalty: float
    """The term of ``cost`` that is l2/(2m)·ΣW²."""
    layers: list[LayerTrace]
    sample_weight: FloatArray | None
    model: Model
    """The architecture with copies of the traced parameters, which ``layers`` share."""

    def __repr__(self) -> str:
        return f"<Trace of {len(self.X)} rows through {self.sizes}, cost {self.cost:.6g}>"

    def __str__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self._create_walkthrough().render_frame()

    def _create_walkthrough(self, **options: Any) -> Walkthrough:
        # Imported here, so that computing a trace does not load the rendering code.
        from chainrule.explain.walkthrough.document import Walkthrough

        return Walkthrough(self, **options)

    def to_text(self, notation: str = "batch") -> str:
        """Return each step's equation, shapes and values, in "batch" or "theta" notation."""
        return self._create_walkthrough(notation=notation).render_text()

    def to_html(self, **options: Any) -> str:
        """Return a self-contained interactive page.

        The options are ``notation`` (the one it opens in), ``learning_rate`` (of the update it
        shows), ``title``, ``input_names`` and ``output_names``.
        """
        return self._create_walkthrough(**options).render_page()

    def save_html(self, path: str | os.PathLike[str], **options: Any) -> None:
        """Write the page of `to_html` to ``path``."""
        self._create_walkthrough(**options).save_page(path)

    @property
    def sizes(self) -> list[int]:
        """The number of inputs, of units in each hidden layer, and of outputs."""
        return [self.X.shape[1], *(len(layer.b) for layer in self.layers)]

    @cached_property
    def dX(self) -> FloatArray:
        """∂C/∂X. It is computed on first use, because training never needs it."""
        first = self.layers[0]
        gradient: FloatArray = first.delta @ first.W.T
        return gradient + first.dA if first.has_skip_connection else gradient

    @property
    def losses(self) -> FloatArray:
        """Each row's loss, before any sample weight."""
        last = self.layers[-1]
        xp: Any = NumpyNamespace(last.Z.dtype, last.Z.shape)
        outputs = last.Z if isinstance(self.loss, LinkedLoss) else last.A
        with np.errstate(all="ignore"):
            terms = np.full_like(outputs, self.loss.value(xp, outputs, self.Y))
        return terms.sum(axis=1)

    def paths(self, layer: int, unit: int) -> FloatArray:
        """Return δ_k·w_jk for unit j of ``layers[layer]``, in shape (rows, next layer's units k).

        The unit reaches the cost along one path for each k. The terms add up to its ∂C/∂a.
        If the next layer has a skip connection, a last column holds that path: its ∂C/∂a_j.
        """
        if not 0 <= layer < len(self.layers) - 1:
            raise ValueError(
                f"layer must be one of the hidden layers {[*range(len(self.layers) - 1)]}."
            )
        next_layer = self.layers[layer + 1]
        if not 0 <= unit < len(next_layer.W):
            raise ValueError(f"unit must be from 0 to {len(next_layer.W) - 1}, not {unit}.")
        terms: FloatArray = next_layer.delta * next_layer.W[unit]
        if next_layer.has_skip_connection:
            return np.column_stack([terms, next_layer.dA[:, unit]])
        return terms

    @property
    def thetas(self) -> list[FloatArray]:
        """The weights that were traced, in Θ notation."""
        return to_thetas((layer.W for layer in self.layers), (layer.b for layer in self.layers))

    @property
    def theta_gradients(self) -> list[FloatArray]:
        """The D matrices: ∂J/∂Θ for each Θ."""
        return to_thetas((layer.dW for layer in self.layers), (layer.db for layer in self.layers))

    def examples(self) -> Iterator[ExampleStep]:
        """Yield an `ExampleStep` for each row, as the course's algorithm accumulates Δ."""
        penalty_terms = {number: self.l2 * theta for number, theta in enumerate(self.thetas, 1)}
        for term in penalty_terms.values():
            term[:, 0] = 0
        Delta = {number: np.zeros_like(term) for number, term in penalty_terms.items()}
        layer_inputs = dict(enumerate([self.X, *(layer.A for layer in self.layers[:-1])], 1))
        layers = dict(enumerate(self.layers, 2))
        for row in range(len(self.X)):
            a = {number: np.insert(A[row], 0, 1) for number, A in layer_inputs.items()}
            a[len(a) + 1] = self.layers[-1].A[row]
            z = {number: layer.Z[row] for number, layer in layers.items()}
            delta = {number: self.m * layer.delta[row] for number, layer in layers.items()}
            Delta = {
                number: total + np.outer(delta[number + 1], a[number])
                for number, total in Delta.items()
            }
            D = {number: (Delta[number] + penalty_terms[number]) / self.m for number in Delta}
            yield ExampleStep(row, a, z, delta, Delta, D)


def record_trace(model: Model, examples: Examples, l2: float) -> Trace:
    """Backpropagate through a network without branches, and return every matrix."""
    architecture = model.architecture
    loss = architecture.loss
    m = sum_sample_weights(examples)
    scale = 1.0 if isinstance(loss, Projection) else 1 / m  # an output gradient is taken as it is
    signals, gradients, cost, parameters = model.compute_signals(examples, scale, l2 / m)
    X = examples.inputs[0]
    X = X.copy() if isinstance(X, np.ndarray) else X.toarray()
    Y = np.array(examples.targets)
    if Y.ndim == 1:
        Y = (Y[:, None] == np.arange(architecture.output_count)).astype(model.dtype)
    sample_weights = None if examples.sample_weights is None else examples.sample_weights.copy()
    if isinstance(loss, LinkedLoss):  # show the activation that the loss includes
        z = signals[-1].a
        xp: Any = NumpyNamespace(model.dtype, z.shape)
        weights = 1 if sample_weights is None else sample_weights.reshape(len(X), -1)
        with np.errstate(all="ignore"):
            upstream = loss.prediction_gradient(xp, z, Y) * (weights / m)
            signals[-1] = signals[-1]._replace(a=loss.predict(xp, z), upstream=upstream)
    snapshot = Model(architecture, parameters, model.engine, model.n_threads)
    layers = [
        _record_layer(*fields)
        for fields in zip(
            architecture.layers,
            snapshot.layer_parameters,
            architecture.group_by_layer(gradients),
            signals,
            strict=True,
        )
    ]
    return Trace(X, Y, loss, l2, m, cost.total, cost.penalty, layers, sample_weights, snapshot)


def _record_layer(
    layer: Layer,
    parameters: dict[str, FloatArray],
    gradients: dict[str, FloatArray],
    signals: LayerSignals,
) -> LayerTrace:
    return LayerTrace(
        W=parameters["W"],
        b=parameters["b"],
        activation=layer.activation,
        Z=signals.z,
        A=signals.a,
        dA=signals.upstream,
        delta=signals.delta,
        dW=gradients["W"],
        db=gradients["b"],
        normalization=layer.normalization,
        Z_hat=signals.z_hat,
        dZ_hat=signals.z_hat_gradient,
        scale=parameters.get("scale"),
        shift=parameters.get("shift"),
        dscale=gradients.get("scale"),
        dshift=gradients.get("shift"),
        G=signals.g,
    )
