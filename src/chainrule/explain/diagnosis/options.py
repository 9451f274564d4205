"""The parts of a convention that the user has named, and the candidates for the other parts."""

from dataclasses import dataclass
from typing import Literal

from chainrule.explain.diagnosis.comparison import Factor, SizePowers
from chainrule.explain.diagnosis.reference import NetworkSpec
from chainrule.formulas.activations import (
    ACTIVATIONS,
    Activation,
    Identity,
    LeakyReLU,
    ReLU,
    Sigmoid,
    Tanh,
)
from chainrule.formulas.losses import (
    AbsoluteError,
    Huber,
    LinkedLoss,
    Loss,
    Poisson,
    SigmoidCrossEntropy,
    SoftmaxCrossEntropy,
    SquaredError,
)

type SignatureName = Literal["theta", "batch", "unrolled"]
type Order = Literal["F", "C"]
type ExampleAxis = Literal["rows", "columns", "single"]
type Reduction = Literal["mean", "sum"]
type PenaltyName = Literal["none", "lambda/m", "lambda"]

COMMON_ACTIVATIONS = (Sigmoid(), ReLU(), Tanh())

# The cost, as a multiple of the mean loss.
REDUCTIONS = {"mean": Factor(), "sum": Factor(1, SizePowers(m=1))}


@dataclass(frozen=True)
class Options:
    """The validated options of `diagnose`. None leaves a part to be detected."""

    notation: SignatureName | None = None
    activation: Activation | None = None
    loss: Loss | None = None
    output_activation: Activation | None = None
    hidden_layer_count: int | None = None
    order: Order | None = None
    examples: ExampleAxis | None = None
    reduction: Reduction | None = None
    penalty: PenaltyName | None = None
    seed: int = 0

    @property
    def names_network(self) -> bool:
        """Whether an activation or the loss is named."""
        return any([self.activation, self.loss, self.output_activation])

    def list_network_specs(self, is_binary: bool, *, common_only: bool) -> list[NetworkSpec]:
        """Return the networks that these options allow, the most common first."""
        activations: list[Activation] = list(COMMON_ACTIVATIONS)
        losses: list[Loss] = [SigmoidCrossEntropy(), SoftmaxCrossEntropy(), SquaredError()]
        output_activations: list[Activation] = [Sigmoid(), Identity()]
        if not common_only:
            built_in = [activation_class() for activation_class in ACTIVATIONS.values()]
            # A hidden layer without an activation is a known mistake, not a convention.
            activations += [g for g in built_in if g not in (*activations, Identity())]
            activations += [LeakyReLU(0.1), LeakyReLU(0.2)]
            losses += [Huber(), AbsoluteError(), Poisson()]
            output_activations += [Tanh(), ReLU()]
        if is_binary:
            losses.remove(SoftmaxCrossEntropy())
        if self.output_activation not in (None, Identity()):
            losses = [loss for loss in losses if not isinstance(loss, LinkedLoss)]

        specs = []
        for loss in [self.loss] if self.loss else losses:
            outputs = [self.output_activation] if self.output_activation else output_activations
            if isinstance(loss, LinkedLoss):
                outputs = [Identity()]
            for output_activation in outputs:
                for activation in [self.activation] if self.activation else activations:
                    specs.append(NetworkSpec(activation, loss, output_activation))
        return specs

    def list_reductions(self, loss: Loss) -> list[Factor]:
        """Return the multiples of the mean loss that courses use as the cost, the mean first."""
        reductions = [REDUCTIONS[self.reduction]] if self.reduction else list(REDUCTIONS.values())
        if isinstance(loss, SquaredError):
            if self.reduction != "sum":
                reductions.append(Factor(1, SizePowers(K=-1)))  # the mean of all entries
            reductions += [factor._replace(constant=2) for factor in reductions]  # without the ½
        return reductions
