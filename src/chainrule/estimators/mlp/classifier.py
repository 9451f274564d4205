"""The replacement for scikit-learn's MLPClassifier."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse, special
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from chainrule.data.blocks import Matrix
from chainrule.engines.model import Model
from chainrule.estimators.labels import LabelArray, find_classes
from chainrule.estimators.mlp.base import BaseMLP, FitArguments, has_stochastic_solver
from chainrule.estimators.mlp.docstrings import fill_docstring
from chainrule.estimators.mlp.targets import ClassificationEncoder, decide_classes, is_balanced
from chainrule.formulas.activations import Activation
from chainrule.formulas.losses import LOSS_NAMES, Loss, SigmoidCrossEntropy, SoftmaxCrossEntropy
from chainrule.utils.array_types import FloatArray
from chainrule.utils.validation import resolve_option

_LOSS_NAMES: dict[str, type[Loss]] = {"log_loss": SigmoidCrossEntropy, **LOSS_NAMES}
_CROSS_ENTROPIES = SoftmaxCrossEntropy, SigmoidCrossEntropy


def _has_probabilities(classifier: MLPClassifier) -> bool:
    """Return whether the loss is a cross-entropy: that of the fit, if there is one."""
    loss = vars(classifier).get("network_", classifier).loss
    if isinstance(loss, str):
        return _LOSS_NAMES.get(loss) in _CROSS_ENTROPIES
    return isinstance(loss, _CROSS_ENTROPIES)


@fill_docstring
@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, BaseMLP):  # type: ignore[misc]
    """scikit-learn's MLPClassifier. The same ``random_state`` gives the same network.

    Parameters
    ----------
    {parameters}
    class_weight : dict, list of dict or "balanced", default=None
        A factor on the sample weights of each class. Multilabel targets take one dict per label.
    loss : str or Loss, default="log_loss"
        "log_loss" is a softmax for more than two classes, and otherwise sigmoids.
        "sigmoid_cross_entropy" trains each class against the rest. Any other `chainrule.Loss` is
        fitted to targets of 0 and 1, and gives no ``predict_proba``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels; for multilabel targets, their column indices.
    {attributes}
    """

    hidden_layer_sizes: int | Sequence[int] = (100,)
    activation: str | Activation | Sequence[str | Activation] = "relu"
    _: KW_ONLY
    class_weight: Any = None
    loss: str | Loss = "log_loss"

    _fitted_attributes: ClassVar[tuple[str, ...]] = (
        *BaseMLP._fitted_attributes,
        "classes_",
        "_multilabel",
        "_sparse_labels",
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @available_if(has_stochastic_solver)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch, continuing from the current weights and optimizer state.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
        sample_weight : array-like of shape (n_samples,), default=None
        classes : array-like of shape (n_classes,), default=None
            Every label that any call will have. The first call requires it.

        Returns
        -------
        self
        """
        return self._fit(FitArguments(X, y, sample_weight, is_partial=True, classes=classes))

    def predict(self, X: Any) -> Any:
        """Predict the most probable label of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            For multilabel targets, a matrix of 0 and 1, which is sparse if y was.
        """
        labels = self._predict_outputs(X, self._decide_labels)
        return sparse.csr_matrix(labels) if vars(self).get("_sparse_labels") else labels

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> FloatArray:
        """Predict the probability of each of ``classes_``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        if self.loss != "log_loss" or "network_" not in vars(self):
            self._get_network()  # weights that the user assigned may change the attributes below
        if self.n_outputs_ == 1:
            return self._predict_outputs(X, self._expand_binary_probabilities)
        if self.out_activation_ == "softmax" or self._is_multilabel():
            return self._predict_outputs(X, lambda outputs: outputs, converts_in_place=True)
        # One-versus-rest: normalize the sigmoids as logarithms, since all may underflow.
        return self._compute_in_blocks(
            X, lambda model, block: np.exp(self._compute_log_probabilities(model, block))
        )

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> FloatArray:
        """Return the logarithm of `predict_proba`. It comes from the logits, so it is finite.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._compute_in_blocks(X, self._compute_log_probabilities)

    def finish_loading(self) -> None:
        super().finish_loading()
        if np.ndim(self.classes_) != 1 or self._count_outputs() != self.n_outputs_:
            raise ValueError(f"the classes do not match the network's {self.n_outputs_} outputs")

    def _is_multilabel(self) -> bool:
        if "_multilabel" not in vars(self):  # the weights were assigned, not trained
            has_sigmoids = getattr(self, "out_activation_", None) == "logistic"
            self._multilabel = has_sigmoids and np.size(self.intercepts_[-1]) > 1
        return self._multilabel

    def _count_outputs(self) -> int:
        class_count = len(self.classes_)
        return class_count if class_count > 2 or self._is_multilabel() else 1

    def _resolve_loss(self, output_count: int) -> Loss:
        is_multilabel = self._is_multilabel()
        if self.loss == "log_loss" and output_count > 1 and not is_multilabel:
            return SoftmaxCrossEntropy()
        loss: Loss = resolve_option(self.loss, Loss, _LOSS_NAMES, "loss")
        if isinstance(loss, SoftmaxCrossEntropy) and is_multilabel:
            raise ValueError("loss is a softmax, which cannot give a row several labels.")
        # A softmax over two classes is the sigmoid of one output.
        if loss == SoftmaxCrossEntropy() and output_count == 1:
            return SigmoidCrossEntropy()
        return loss

    def _prepare_targets(self, y: Matrix, arguments: FitArguments) -> int:
        classes = arguments.classes
        if arguments.is_partial and is_balanced(self.class_weight):
            raise ValueError(
                "partial_fit cannot balance classes from a part of the data. "
                "Give class_weight as a dict, such as from sklearn's compute_class_weight."
            )
        if "classes_" not in vars(self):
            if arguments.is_partial and classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            self._multilabel = y.ndim == 2
            self._sparse_labels = sparse.issparse(y)
            uses_argument = arguments.is_partial and not self._multilabel
            self.classes_ = find_classes(np.asarray(classes) if uses_argument else y)
        elif not arguments.is_partial:
            new_classes = find_classes(y)
            if not np.array_equal(new_classes, self.classes_):
                raise ValueError(
                    "warm_start can only be used where `y` has the same classes as in the previous "
                    f"call to fit. Previously got {self.classes_}, `y` has {new_classes}"
                )
        elif classes is not None and set(np.ravel(classes)) != set(self.classes_):
            raise ValueError(
                f"`classes={classes!r}` is not the same as on last call to partial_fit, "
                f"was: {self.classes_!r}"
            )
        return self._count_outputs()

    def _create_encoder(self) -> ClassificationEncoder:
        model = self.network_.model
        return ClassificationEncoder(
            model.architecture,
            model.dtype,
            np.asarray(self.classes_),
            self._is_multilabel(),
            self.class_weight,
        )

    def _decide_labels(self, outputs: FloatArray) -> LabelArray:
        is_multilabel = self._is_multilabel()
        decisions = decide_classes(outputs, len(self.classes_), is_multilabel)
        return decisions if is_multilabel else np.asarray(self.classes_)[decisions]

    def _expand_binary_probabilities(self, outputs: FloatArray) -> FloatArray:
        if len(self.classes_) == 1:
            return np.ones_like(outputs)
        return np.concatenate([1 - outputs, outputs], axis=1)

    def _compute_log_probabilities(self, model: Model, block: list[Matrix]) -> FloatArray:
        (z,) = model.compute_activations(block)
        if z.shape[1] == 1 and len(self.classes_) == 1:
            return np.zeros_like(z)
        if z.shape[1] == 1:
            return np.asarray(special.log_expit(z * np.array([-1, 1], z.dtype)))
        if self._is_multilabel():  # where σ(z) underflows, its logarithm is z
            probabilities = model.predict(block)
            return np.log(probabilities, out=z, where=probabilities >= np.finfo(z.dtype).tiny)
        if self.out_activation_ != "softmax":
            z = special.log_expit(z)
        return np.asarray(special.log_softmax(z, axis=1))
