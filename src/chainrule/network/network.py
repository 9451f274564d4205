"""The public `Network` class: training, copying and conversion."""

import copy
import os
from collections.abc import Iterable, Sequence
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from chainrule.engines.job import InputMatrix
from chainrule.formulas.losses import Loss, SquaredError, resolve_loss
from chainrule.formulas.optimizers import Optimizer
from chainrule.formulas.schedules import Schedule
from chainrule.network import fitting
from chainrule.network.base import BaseNetwork
from chainrule.network.batch_training import BatchSettings, train_on_batch
from chainrule.network.derived_networks import import_sequential, slice_network
from chainrule.network.theta import validate_thetas
from chainrule.network.update_options import UpdateOptions
from chainrule.training.lbfgs import LBFGS
from chainrule.training.loop import Callback, History
from chainrule.training.metric_callback import MetricsArgument


class Network(BaseNetwork):
    """A fully connected network with the cost ``mean loss + l2/(2m)·ΣW²`` over m rows.

    Parameters
    ----------
    sizes : iterable of int
        The widths of the input, each hidden layer and the output.
    activation : str, Activation or list of them
        For all hidden layers, or one for each.
    loss : str or Loss
        The cross-entropies, Poisson, gamma and Tweedie include the output activation.
    output_activation : str or Activation
        The last layer's activation, for the other losses.
    l2 : float
        The penalty's λ. Biases are not penalized.
    dropout : float or list of float
        The probability that training drops a hidden unit, for all hidden layers or for each.
    input_dropout : float
        The same for each input value. It needs a dense X.
    residual : bool or list of bool
        True adds a skip connection around each hidden layer whose input and output widths match.
    normalization : {"layer", "rms"}, Normalization, None or list of them
        Normalizes each hidden layer's Z before the activation, with a learned scale and shift.
    initializer : {"he", "glorot", "lecun", "orthogonal", "siren"} or callable, optional
        A function receives the shape (inputs, outputs) and a NumPy generator, and returns W. By
        default the variance suits each layer's activation, and residual layers start small.
    dtype : float32 or float64
    precision : str, optional
        ``"mixed"`` or ``"bfloat16"`` rounds the operands of training's large matmuls to 16 bits, if
        the processor has the instructions. Weights, sums and predictions stay float32.
    seed : int or None
        Determines the initial weights, the shuffling and the dropout masks. None draws a seed.
    engine : {"auto", "native", "array", "torch"}
        ``"auto"`` selects the native engine where it is available. ``"torch"`` is the array engine
        on PyTorch tensors.
    device : str or torch.device
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``. The attribute may be changed at any time.
    n_threads : int, optional
        The maximum thread count. Results do not depend on it.
    start : tuple of (weights, biases), optional
        Two lists of arrays to copy, instead of random weights.

    Attributes
    ----------
    weights : list of ndarray
        Each layer's W, of shape (inputs, outputs). They may be read, written or replaced.
    biases : list of ndarray
        Each layer's b, of shape (outputs,).
    scales, shifts : dict of int to ndarray
        The parameters of each normalized layer, by layer index. RMS normalization has no shift.
    state : TrainingState or None
        The optimizer's state and counters, after training.
    """

    def fit(
        self,
        X: Any,
        Y: Any = None,
        sample_weight: Any = None,
        *,
        epochs: int = 100,
        optimizer: str | Optimizer | LBFGS = "adam",
        learning_rate: float | None = None,
        batch_size: int | None = 128,
        schedule: str | Schedule = "constant",
        clip_norm: float | None = None,
        shuffle: bool = True,
        train_biases: bool = True,
        frozen_layers: Sequence[int] = (),
        learning_rate_factors: Sequence[float] | None = None,
        validation: tuple[Any, ...] | None = None,
        metrics: MetricsArgument | None = None,
        patience: int | None = None,
        callbacks: Sequence[Callback] | None = None,
        progress: bool | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> History:
        """Train, continuing from the current weights and any compatible optimizer state.

        Parameters
        ----------
        X : matrix of shape (rows, inputs)
            An array, a SciPy sparse matrix or a PyTorch tensor. For data larger than memory: a
            memory map, the path of Parquet files, a polars LazyFrame, or a Dask array or frame.
            If X has named columns, Y and ``sample_weight`` may be column names.
            Without Y: a list, DataLoader or other re-iterable of batches ``(X, Y)`` or
            ``(X, Y, sample_weight)``, each of which makes one update.
        Y : array-like of shape (rows, outputs)
            Under a cross-entropy, class indices of shape (rows,) are accepted too.
        sample_weight : array-like of shape (rows,) or (rows, outputs), optional
            A weight for each row or, as a mask, for each output.
        epochs : int
            The number of passes over the data; for L-BFGS, of iterations.
        optimizer : str, Optimizer or LBFGS
            L-BFGS always uses the full batch.
        learning_rate : float, optional
            Overrides the optimizer's.
        batch_size : int or None
            Rows in each step. None uses all rows.
        schedule : str or Schedule
            The multiplier of the learning rate over this call.
        clip_norm : float, optional
            The maximum norm of the whole gradient.
        shuffle : bool
            Whether each epoch uses a new order of the rows.
        train_biases : bool
        frozen_layers : list of int
            The layers that stay unchanged. 0 is the first hidden layer, and -1 the output layer.
        learning_rate_factors : list of float, optional
            A multiplier of the learning rate for each layer.
        validation : tuple, optional
            ``(X, Y)`` or ``(X, Y, sample_weight)``, evaluated after each epoch.
        metrics : str, callable, or a list or dict of them, optional
            ``"accuracy"``, ``"mae"``, ``"r2"``, ``"rmse"`` or a function of ``(Y, predictions)``,
            recorded in the history after each epoch.
        patience : int, optional
            Stop after this many epochs without a lower validation loss (without ``validation``,
            cost), and restore the best weights.
        callbacks : list of callable, optional
            Each receives an `Epoch` after each epoch. Returning True stops training.
        progress : bool, optional
            Whether to show a progress bar. By default, on a terminal or in a notebook.
        checkpoint : path, optional
            A file that records the run's progress. Repeating the call resumes from it.

        Returns
        -------
        History

        Raises
        ------
        DivergenceError
            Training reached NaN or infinity. The weights are as they were before the call.
        """
        update_options = UpdateOptions(
            optimizer,
            learning_rate,
            schedule,
            clip_norm,
            train_biases,
            frozen_layers,
            learning_rate_factors,
        )
        loop_options = fitting.LoopOptions(
            epochs,
            batch_size,
            shuffle,
            validation,
            metrics,
            patience,
            callbacks,
            progress,
            checkpoint,
        )
        return fitting.fit_network(self, X, Y, sample_weight, update_options, loop_options)

    def train_batch(
        self,
        X: InputMatrix,
        Y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        output_gradient: ArrayLike | None = None,
        **settings: Unpack[BatchSettings],
    ) -> float:
        """Make one update on these rows, for a training loop of your own.

        Each setting is kept for later calls until it is given again.

        Parameters
        ----------
        X, Y, sample_weight, output_gradient
            As for `backprop`, with any number of rows.
        optimizer, learning_rate, schedule, clip_norm, train_biases, frozen_layers, \
learning_rate_factors
            As for `fit`, with the same defaults. L-BFGS is not available.
        total_steps : int
            The number of updates over which ``schedule`` runs, counted from the call that sets
            either. A schedule needs it.
        dataset_size : float
            The m of the penalty l2/(2m)·ΣW²: the row count, or total weight, of the whole data
            set. A network with ``l2`` needs it.

        Returns
        -------
        float
            The cost before the update. With ``output_gradient``, Σ gradient·output is its loss.

        Raises
        ------
        DivergenceError
            The update produced NaN or infinity. Unlike `fit`, this does not restore the weights.
        """
        model, examples = self._prepare_batch(X, Y, sample_weight, output_gradient)
        return train_on_batch(self, model, examples, settings)

    def copy(self) -> Self:
        """Return an independent network with the same settings, weights and optimizer state."""
        return copy.deepcopy(self)

    def slice_layers(
        self, start: int | None = 0, stop: int | None = None, loss: str | Loss = "squared_error"
    ) -> Self:
        """Return a new network with copies of the layers from ``start`` up to ``stop``.

        Its predictions are the ``layer_output`` of its last layer: no softmax is added.

        Parameters
        ----------
        start, stop : int or None
            As in a Python slice. Layer 0 is the first hidden layer.
        loss : str or Loss
            The loss of the new network.
        """
        return slice_network(self, start, stop, loss)

    @classmethod
    def from_torch(cls, sequential: Any, loss: str | Loss | None = None, **settings: Any) -> Self:
        """Create a network with copies of the weights of a ``torch.nn.Sequential``.

        Parameters
        ----------
        sequential : torch.nn.Sequential
            Linear modules, each optionally followed by LayerNorm or RMSNorm, an activation and
            Dropout. Any other module raises a ValueError that names it.
        loss : str or Loss, optional
            By default the cross-entropy that matches a final Softmax, LogSoftmax or Sigmoid, and
            otherwise the squared error. For a model that outputs logits, pass "cross_entropy".
        **settings
            Other parameters of `Network`, such as ``l2`` or ``dtype``.
        """
        return import_sequential(cls, sequential, loss, settings)

    def to_torch(self) -> Any:
        """Return a ``torch.nn.Sequential``, in evaluation mode, with copies of the weights.

        It computes ``layer_output(X)``: under a cross-entropy, the logits.
        """
        from chainrule.engines.pytorch.conversion import export_sequential  # PyTorch is optional

        return export_sequential(self.model)

    @classmethod
    def from_thetas(cls, thetas: Iterable[ArrayLike], l2: float = 0.0, **settings: Any) -> Self:
        """Create the network of Andrew Ng's course: sigmoid units and its cost J, in float64.

        Parameters
        ----------
        thetas : iterable of array-like
            Each layer's Θ = [b | W.T], of shape (outputs, 1 + inputs).
        l2 : float
        **settings
            Other parameters of `Network`. With ``loss="squared_error"`` the outputs stay sigmoid.
        """
        matrices, sizes = validate_thetas(thetas)
        defaults: dict[str, Any] = {
            "activation": "sigmoid",
            "dtype": np.float64,
            "loss": "sigmoid_cross_entropy",
        }
        if resolve_loss(settings.get("loss", defaults["loss"])) == SquaredError():
            defaults["output_activation"] = "sigmoid"
        network = cls(sizes, l2=l2, **defaults | settings)
        network.thetas = matrices
        return network
