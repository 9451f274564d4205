"""The description of a dense layer with its parameter values, from which networks are assembled."""

from dataclasses import dataclass, field

from chainrule.formulas.activations import Activation, Identity
from chainrule.formulas.normalizations import Normalization
from chainrule.utils.array_types import FloatArray


@dataclass
class LayerDescription:
    """One layer of a `Network`. ``parameters`` holds its arrays by name, and does not own them."""

    parameters: dict[str, FloatArray]
    normalization: Normalization | None = None
    activation: Activation = field(default_factory=Identity)
    dropout: float = 0.0
    has_skip_connection: bool = False
