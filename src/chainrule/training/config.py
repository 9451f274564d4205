"""The hyperparameters of a run."""

import dataclasses
from dataclasses import dataclass, field
from functools import cached_property

from chainrule.backprop.engine import Precision
from chainrule.formulas.optimizers import Adam, Muon, Optimizer
from chainrule.formulas.schedules import SCHEDULES, Constant, Schedule
from chainrule.utils.arithmetic import ceil_div
from chainrule.utils.validation import validate_float_field, validate_integer

# These reach a program through the settings table, and every other field is compiled into it.
# A program omits the arithmetic of a penalty or a weight decay of 0.
_RUN_TIME_OPTIMIZER_FIELDS = frozenset({"learning_rate", "weight_decay"})
_RUN_TIME_FIELDS = frozenset(
    {
        "batch_size",
        "l2",
        "normalize_per_batch",
        "schedule",
        "dropout_schedule",
        "decay_schedule",
        "seed",
    }
)


@dataclass(frozen=True)
class TrainingConfig:
    """The hyperparameters of mini-batch training.

    The cost is the weighted mean loss plus l2/(2m)·ΣW², where m is the total sample weight. Each
    batch gives an unbiased estimate of it.

    Attributes
    ----------
    optimizer : Optimizer
    batch_size : int
    l2 : float
    normalize_per_batch : bool
        Whether m is the weight of each batch instead, as in scikit-learn.
    schedule, dropout_schedule, decay_schedule : Schedule
        Factors on the learning rate, the dropout rates and the weight decay. Weight decay is also
        proportional to the learning rate.
    clip_norm : float or None
        The maximum norm of the whole gradient.
    ema_decay : float or None
        The decay per step of an exponential moving average of the parameters.
    seed : int
        The seed of dropout.
    precision : {"mixed", "bfloat16"} or None
        The 16-bit format of the operands of large matmuls. An engine without it uses float32.
    """

    optimizer: Optimizer = field(default_factory=Adam)
    batch_size: int = 200
    l2: float = 0.0
    normalize_per_batch: bool = False
    schedule: Schedule = field(default_factory=Constant)
    dropout_schedule: Schedule = field(default_factory=Constant)
    decay_schedule: Schedule = field(default_factory=Constant)
    clip_norm: float | None = None
    ema_decay: float | None = None
    seed: int = 0
    precision: Precision | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "batch_size", validate_integer("batch_size", self.batch_size))
        validate_float_field(self, "l2", at_least=0)
        if self.clip_norm is not None:
            validate_float_field(self, "clip_norm", above=0)
        if self.ema_decay is not None:
            validate_float_field(self, "ema_decay", at_least=0, below=1)

    @property
    def state_names(self) -> tuple[str, ...]:
        """The names of the rows of `TrainingState.optimizer_state`."""
        if self.ema_decay is None:
            return self.optimizer.state_names
        return *self.optimizer.state_names, "average"

    @cached_property
    def needs_whole_gradient(self) -> bool:
        """Whether the host transforms the complete gradient before each update."""
        return self.clip_norm is not None or isinstance(self.optimizer, Muon)

    @cached_property
    def has_schedule(self) -> bool:
        """Whether any setting depends on the length of the run."""
        schedules = self.schedule, self.dropout_schedule, self.decay_schedule
        return any(type(schedule) is not Constant for schedule in schedules)

    @cached_property
    def has_custom_schedule(self) -> bool:
        """Whether any schedule is a user's own class."""
        schedules = self.schedule, self.dropout_schedule, self.decay_schedule
        return any(type(schedule) not in SCHEDULES.values() for schedule in schedules)

    @cached_property
    def compile_key(self) -> dict[str, object]:
        """The values that are compiled into programs. Configs with equal keys can share them."""
        key = {name: getattr(self, name) for name in _COMPILED_FIELDS}
        optimizer_fields = vars(self.optimizer).items()
        key["optimizer"] = (
            type(self.optimizer),
            [item for item in optimizer_fields if item[0] not in _RUN_TIME_OPTIMIZER_FIELDS],
        )
        key["clip_norm"] = self.clip_norm is not None
        key["regularization"] = self.l2 > 0, self.optimizer.weight_decay > 0
        return key

    def count_batches(self, row_count: int) -> int:
        """Return the number of batches that cover ``row_count`` rows."""
        return ceil_div(row_count, self.batch_size)


_COMPILED_FIELDS = tuple(
    field.name for field in dataclasses.fields(TrainingConfig) if field.name not in _RUN_TIME_FIELDS
)
