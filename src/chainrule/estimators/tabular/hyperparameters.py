"""The hyperparameters of one network of the ensemble."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from chainrule.formulas.optimizers import AdamW
from chainrule.formulas.schedules import Cosine
from chainrule.training.config import TrainingConfig

TARGET_ROUND_COUNT = 24
MAX_ROUND_STEPS = 128
"""The time limit and interrupts are checked only between rounds."""


@dataclass(frozen=True)
class Hyperparameters:
    """The settings of one member.

    Attributes
    ----------
    hidden_sizes : tuple of int
    batch_size : int
    epochs : float
    min_step_count : int
        Overrides ``epochs`` on small tables.
    dropout, weight_decay, learning_rate : float
    input_dropout : float
        The dropout rate of the trunk's inputs.
    activation : {"auto", "silu", "relu", "sine"}
        "auto" is SELU for classes and SiLU for values. These two are blended with the identity.
    initial_alpha : float
        Of that blend. At 0 the network starts linear.
    embedding : {"periodic", "steps"}
        The basis functions of a numeric feature: sines, or smooth steps between its quantiles.
    frequency_count : int
        The number of those basis functions.
    frequency_scale : float
        A factor on the initial frequencies of the sines.
    category_width_factor : int
        The width of the categorical embedding, per column.
    scale_rate : float
        The factor on the learning rate of the scales of the trunk's inputs.
    tolerance : float
        A member keeps its latest round whose validation loss is within this fraction of the lowest.
    use_mixup : bool
        Whether to train on a `MixupSource`. A streamed table is not mixed.
    """

    hidden_sizes: tuple[int, ...]
    batch_size: int
    epochs: float
    min_step_count: int
    dropout: float
    weight_decay: float
    learning_rate: float = 0.07
    input_dropout: float = 0.0
    activation: Literal["auto", "silu", "relu", "sine"] = "auto"
    initial_alpha: float = 1.0
    embedding: Literal["periodic", "steps"] = "periodic"
    frequency_count: int = 8
    frequency_scale: float = 1.0
    category_width_factor: int = 2
    scale_rate: float = 6.0
    tolerance: float = 0.03
    use_mixup: bool = False

    @property
    def mixing_gain(self) -> float:
        """A factor on the initial weights and the rate of the layer after the basis functions."""
        return min(max(self.frequency_scale, 0.4), 1.0)

    def with_length_factor(self, factor: float) -> Hyperparameters:
        """Return settings that train for ``factor`` times as many steps."""
        step_count = math.ceil(self.min_step_count * factor)
        return replace(self, epochs=self.epochs * factor, min_step_count=step_count)

    def with_batch_factor(self, factor: int) -> Hyperparameters:
        """Return settings that visit as many rows in batches ``factor`` times as large."""
        step_count = math.ceil(self.min_step_count / factor)
        return replace(self, batch_size=self.batch_size * factor, min_step_count=step_count)

    def plan_rounds(self, row_count: int) -> tuple[int, int]:
        """Return the number of rounds for ``row_count`` training rows, and the steps of each."""
        step_count = max(self.epochs * row_count / self.batch_size, self.min_step_count)
        round_steps = min(math.ceil(step_count / TARGET_ROUND_COUNT), MAX_ROUND_STEPS)
        return math.ceil(step_count / round_steps), round_steps

    def make_training_config(self, step_count: int, seed: int) -> TrainingConfig:
        """Return the configuration of a run. Dropout and weight decay fade out toward its end."""
        # The total shrinkage stops growing with the length of the run.
        weight_decay = self.weight_decay * min(1, 1500 / step_count)
        return TrainingConfig(
            AdamW(self.learning_rate, weight_decay, beta_2=0.95),
            self.batch_size,
            schedule=Cosine(warmup=0.05),
            dropout_schedule=Cosine(hold=0.5),
            decay_schedule=Cosine(hold=0.5),
            ema_decay=1 - max(0.02, min(10 / step_count, 1)),
            seed=seed,
            precision="mixed",
        )
