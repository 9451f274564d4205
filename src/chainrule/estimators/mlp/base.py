"""The training calls that MLPClassifier and MLPRegressor share."""

import copy
import math
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning

from chainrule.data.blocks import Matrix
from chainrule.data.errors import prefix_errors
from chainrule.data.out_of_core import collect_rows, open_dataset
from chainrule.engines.results import Cost
from chainrule.estimators.mlp import solvers, streaming
from chainrule.estimators.mlp.fit_cache import AttributeSnapshot, FitCache
from chainrule.estimators.mlp.fitted import PROGRESS_ATTRIBUTES, FittedMLP
from chainrule.estimators.mlp.monitor import FitProgress, Monitor, ValidationRows
from chainrule.estimators.mlp.parameters import ResolvedParameters
from chainrule.estimators.mlp.sampling import RandomDraws, ReshuffledSource, split_validation_rows
from chainrule.estimators.mlp.targets import ExampleEncoder, flatten_single_column
from chainrule.estimators.mlp.weights import draw_initial_weights
from chainrule.estimators.validation import validate_training_input
from chainrule.formulas.schedules import Constant
from chainrule.network.constant_check import warn_if_constant
from chainrule.network.parameters import attenuate_residual_layers
from chainrule.network.structure import validate_layer_sizes
from chainrule.training.callbacks import validate_callbacks
from chainrule.training.lbfgs import LBFGS
from chainrule.training.loop import Callback
from chainrule.training.sources.base import ExampleSource
from chainrule.training.sources.in_memory import InMemorySource


def has_stochastic_solver(estimator: BaseMLP) -> bool:
    """Return True if ``partial_fit`` is available, and otherwise raise AttributeError."""
    if estimator.solver == "lbfgs":
        raise AttributeError("partial_fit needs a stochastic solver, which lbfgs is not.")
    return True


@dataclass
class FitArguments:
    """The arguments of one call of ``fit`` or, if ``is_partial``, of ``partial_fit``."""

    X: Any
    y: Any
    sample_weight: Any
    is_partial: bool = False
    classes: Any = None
    validation: tuple[Any, Any, Any] | None = None
    callbacks: Sequence[Callback] = ()
    checkpoint: str | os.PathLike[str] | None = None


class BaseMLP(FittedMLP, ABC):
    """Training. A call that fails leaves the estimator as it was."""

    _fit_cache: FitCache | None = None
    cache_attributes = ("_fit_cache",)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        callbacks: Sequence[Callback] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Train from new weights or, with ``warm_start``, from the current ones.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            float32 gives a float32 network, and any other dtype float64. For data larger than
            memory: a memory map, the path of Parquet files, a polars LazyFrame, or a Dask array or
            frame. If one of those has named columns, y and ``sample_weight`` may be column names.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
        X_val, y_val, sample_weight_val : array-like, default=None
            Rows that are scored after each epoch, into ``validation_scores_``. With
            ``early_stopping``, they replace ``validation_fraction``.
        callbacks : list of callable, default=None
            Each receives a `chainrule.Epoch` after each epoch. Returning True stops training.
        checkpoint : path, default=None
            A file that records the run's progress. Repeating the call resumes from it. So that
            it is the same run, ``random_state=None`` then counts as 0.

        Returns
        -------
        self

        Raises
        ------
        chainrule.DivergenceError
            Training reached NaN or infinity.
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("X_val and y_val must be given together.")
        if checkpoint is not None and self.solver == "lbfgs":
            raise ValueError("checkpoint cannot be used with solver='lbfgs'.")
        arguments = FitArguments(
            X,
            y,
            sample_weight,
            callbacks=validate_callbacks(callbacks),
            validation=None if X_val is None else collect_rows(X_val, y_val, sample_weight_val),
            checkpoint=checkpoint,
        )
        return self._fit(arguments)

    @abstractmethod
    def _prepare_targets(self, y: Matrix, arguments: FitArguments) -> int:
        """Record or check the kind of targets in ``y``, and return the number of outputs."""

    def _convert_cost(self, cost: Cost) -> float:
        """Return the value of ``loss_`` for an epoch's ``cost``."""
        return cost.total

    def _fit(self, arguments: FitArguments) -> Self:
        is_continuable = arguments.is_partial or self.warm_start
        is_new = "coefs_" not in vars(self) or not is_continuable
        warm_network = None if is_new or arguments.is_partial else self._get_network()
        snapshot = AttributeSnapshot(self.__dict__, warm_network)
        has_started = False
        try:
            cache = self._fit_cache
            if is_new or cache is None or not cache.is_current(self):
                cache = FitCache(self)
            self._fit_cache = cache if is_continuable else None
            source, validation = self._prepare_run(arguments, cache, is_new)
            monitor = self._create_monitor(arguments, cache.resolved, source, validation)
            has_started = True
            warning = self._run_solver(arguments, cache, source, monitor)
        except BaseException as error:
            # After Ctrl-C, the weights trained so far are kept.
            is_interrupted = has_started and isinstance(error, KeyboardInterrupt)
            if not (is_interrupted and all(np.isfinite(array).all() for array in self.coefs_)):
                snapshot.restore(self.__dict__)
            raise
        if not arguments.is_partial:
            if warning:
                warnings.warn(warning, ConvergenceWarning, stacklevel=3)
            warn_if_constant(self.network_.model, source, self.n_iter_)
        return self

    def _prepare_run(
        self, arguments: FitArguments, cache: FitCache, is_new: bool
    ) -> tuple[ExampleSource, ValidationRows | None]:
        """Set up the network, and return the training rows and the validation rows."""
        if arguments.is_partial and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True.")
        if arguments.is_partial and type(cache.resolved.schedule) is not Constant:
            raise ValueError("partial_fit does not support a schedule: the run has no known end.")
        needs_seed = arguments.checkpoint is not None and self.random_state is None
        draws = RandomDraws(0 if needs_seed else self.random_state)
        dataset = open_dataset(arguments.X, arguments.y, arguments.sample_weight)
        if dataset is None:
            X, y = self._prepare_network(arguments.X, arguments.y, arguments, cache, draws, is_new)
            return self._split_in_memory(X, y, arguments, draws)
        summary = streaming.summarize_dataset(dataset, is_classifier(self))
        self._prepare_network(summary.X, summary.y, arguments, cache, draws, is_new)
        encoder = self._create_encoder()
        validation = self._encode_validation(arguments, encoder)
        source, held_out_examples = streaming.split_dataset(
            dataset,
            self,
            streaming.adapt_encoder(encoder, summary),
            self._get_validation_fraction(arguments),
            self.shuffle,
            draws,
        )
        if held_out_examples is not None:
            validation = ValidationRows(held_out_examples, None, encoder)
        return source, validation

    def _prepare_network(
        self,
        X: Any,
        y: Any,
        arguments: FitArguments,
        cache: FitCache,
        draws: RandomDraws,
        is_new: bool,
    ) -> tuple[Matrix, Matrix]:
        """Make ``network_`` match the data and the parameters. Return X and y as matrices."""
        resolved = cache.resolved
        if is_new:
            for name in self._fitted_attributes:
                self.__dict__.pop(name, None)
        X, y = validate_training_input(self, X, y, reset=is_new)
        y = flatten_single_column(y)
        output_count = self._prepare_targets(y, arguments)
        if is_new:
            sizes = validate_layer_sizes([X.shape[1], *resolved.hidden_layer_sizes, output_count])
            coefs, intercepts, seed = draw_initial_weights(
                sizes, resolved.activations, X.dtype, draws.rng
            )
            self._build_network(coefs, intercepts, resolved, seed)
            attenuate_residual_layers(coefs, self.network_.scales, self.network_.residual)
        elif cache.network is not self._get_network():
            self._rebuild_network(resolved)
        network = cache.network = self.network_
        if output_count != self.n_outputs_:
            raise ValueError(f"y has {output_count} outputs, but the model has {self.n_outputs_}.")
        if not arguments.is_partial:
            if network.state is not None and network.state.optimizer_state.flags.writeable:
                network.state.reset()  # in place, so that the compiled programs remain valid
            else:
                network.state = None
            # The steps are counted from 0 again, so dropout needs another seed.
            network.seed = (network.seed + self.t_) % 2**31
        return X, y

    def _rebuild_network(self, resolved: ResolvedParameters) -> None:
        """Build a network with the current parameters around the current weights."""
        previous = self.network_
        if previous.sizes[1:-1] != resolved.hidden_layer_sizes:
            raise ValueError(
                f"hidden_layer_sizes is {resolved.hidden_layer_sizes}, but the current weights "
                f"have {previous.sizes[1:-1]}. To start again, fit without warm_start."
            )
        self._build_network(previous.weights, previous.biases, resolved, previous.seed)
        network = self.network_
        if (network.residual, network.normalization) != (previous.residual, previous.normalization):
            raise ValueError(
                "residual or normalization differs from that of the current weights. "
                "To start again, fit without warm_start."
            )
        self.network_.engine = previous.engine
        self.network_.state = copy.copy(previous.state)

    def _get_validation_fraction(self, arguments: FitArguments) -> float | None:
        """Return the fraction of the training rows to hold out, or None."""
        # scikit-learn's lbfgs ignores early_stopping.
        stops_early = self.early_stopping and (self.solver != "lbfgs" or self.scoring is not None)
        return self.validation_fraction if stops_early and arguments.validation is None else None

    def _encode_validation(
        self, arguments: FitArguments, encoder: ExampleEncoder
    ) -> ValidationRows | None:
        if arguments.validation is None:
            return None
        with prefix_errors("In X_val, y_val: "):
            examples = streaming.encode_rows(self, encoder, *arguments.validation)
        return ValidationRows(examples, None, encoder)

    def _split_in_memory(
        self, X: Matrix, y: Matrix, arguments: FitArguments, draws: RandomDraws
    ) -> tuple[ExampleSource, ValidationRows | None]:
        encoder = self._create_encoder()
        examples = encoder.encode_examples(X, y, arguments.sample_weight)
        validation = self._encode_validation(arguments, encoder)
        training_rows = None
        fraction = self._get_validation_fraction(arguments)
        if fraction is not None:
            training_rows, validation_rows = split_validation_rows(
                examples.row_count, fraction, encoder.get_strata(y), draws
            )
            validation = ValidationRows(examples, validation_rows, encoder)
        if self.shuffle and self.solver != "lbfgs":
            epoch_count = 1 if arguments.is_partial else self.max_iter
            source: ExampleSource = ReshuffledSource(examples, training_rows, draws, epoch_count)
        else:
            source = InMemorySource(examples, row_indices=training_rows)
        if not source.total_weight:
            raise ValueError("Every training row has a weight of zero.")
        return source, validation

    def _create_monitor(
        self,
        arguments: FitArguments,
        resolved: ResolvedParameters,
        source: ExampleSource,
        validation: ValidationRows | None,
    ) -> Monitor:
        attributes = self.__dict__
        progress = FitProgress(*[attributes[name] for name in PROGRESS_ATTRIBUTES])
        progress.n_iter_ = 0
        if not arguments.is_partial:
            progress._loss_to_beat = math.inf
            progress._no_improvement_count = 0
            if validation is None:
                progress.validation_scores_ = None
                progress.best_validation_score_ = None
        return Monitor(
            self,
            resolved.learning_rate_rule,
            progress,
            attributes.update,
            self._convert_cost,
            source.row_count,
            validation,
        )

    def _run_solver(
        self, arguments: FitArguments, cache: FitCache, source: ExampleSource, monitor: Monitor
    ) -> str | None:
        """Train, and return the message of a ConvergenceWarning, if one is due."""
        network = self.network_
        model = network.model
        resolved = cache.resolved
        callbacks = list(arguments.callbacks)
        if callbacks:
            callbacks.append(network.make_parameter_tracker())
        try:
            if isinstance(resolved.optimizer, LBFGS):
                network.l2 = self.alpha
                network.state = None
                return solvers.run_lbfgs_solver(
                    network, source, resolved.optimizer, self, monitor, callbacks
                )
            if resolved.batch_size > source.row_count and self.batch_size != "auto":
                message = "Got `batch_size` larger than the sample size. It is going to be clipped."
                warnings.warn(message, stacklevel=4)
            if cache.config is None or cache.config.seed != network.seed:
                cache.config = solvers.create_training_config(network, resolved, self.alpha)
            trainer = cache.trainers.get_trainer(model, cache.config, network.state)
            network.state = trainer.state
            if resolved.learning_rate_rule == "constant":
                trainer.state.learning_rate_factor = 1.0
            # The penalty's factor is alpha / batch_size here, and l2 / row_count in a Network.
            network.l2 = self.alpha * max(source.row_count / resolved.batch_size, 1)
            epoch_count = 1 if arguments.is_partial else self.max_iter
            return solvers.run_stochastic_solver(
                trainer, source, epoch_count, monitor, callbacks, arguments.checkpoint
            )
        finally:
            monitor.early_stopping.restore(model)
