"""Loading of a block's inputs, with input dropout."""

import numpy as np

from chainrule.backprop.engine import BatchBuffer, BatchSetting, Engine, UnitContext
from chainrule.backprop.layer_pass import LayerPass
from chainrule.formulas.namespace import Array
from chainrule.formulas.noise import generate_uniform_noise
from chainrule.layers.operations import Dropout

INPUT_NOISE_SALT = 0x3C6EF372  # makes the masks of inputs independent of those of hidden units


class InputLoader:
    """Fills ``reader.inputs`` from the input matrix with index ``input_index``."""

    def __init__(
        self, input_index: int, reader: LayerPass, is_sparse: bool, dropout_rate: float
    ) -> None:
        if is_sparse and dropout_rate:
            raise ValueError("input_dropout needs a dense X. Pass X.toarray(), or input_dropout=0.")
        self._input_index = input_index
        self._inputs = reader.inputs
        self._raw_inputs = BatchBuffer(reader.inputs.width)
        self._dropout = Dropout(dropout_rate) if dropout_rate else None
        self._identity = None
        if is_sparse and reader.layer.has_skip_connection:
            # The skip connection needs dense rows, and engines read sparse ones only in a matmul.
            self._identity = np.eye(reader.inputs.width, dtype=reader.parameters["W"].dtype)

    def load(self, engine: Engine) -> None:
        """Load the rows of the current block."""
        if self._dropout is not None:
            engine.load_input(self._input_index, self._raw_inputs)
            engine.map_elements(self._raw_inputs, self._store_inputs)
        elif self._identity is not None:
            engine.load_input(self._input_index, self._raw_inputs)
            engine.matmul(self._raw_inputs, self._identity, 1, self._store_inputs)
        else:
            engine.load_input(self._input_index, self._inputs)

    def _store_inputs(self, context: UnitContext, x: Array) -> None:
        if self._dropout is not None:
            position, key = context.get_noise_position(self._inputs.width, 0)
            key = key ^ (INPUT_NOISE_SALT + self._input_index)
            operands = {
                "noise": generate_uniform_noise(context.xp, position, key),
                "dropout_factor": context.get_setting(BatchSetting.DROPOUT_FACTOR),
            }
            x = self._dropout.forward(context.xp, x, operands)
        context[self._inputs] = x
