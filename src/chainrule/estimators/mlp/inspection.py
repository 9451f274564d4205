"""The `FittedModel` view of an MLP estimator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from chainrule.data.validation import validate_features
from chainrule.estimators.fitted_model import FittedModel
from chainrule.estimators.mlp.targets import ClassificationEncoder, ExampleEncoder
from chainrule.estimators.output_namespace import OutputNamespace
from chainrule.estimators.validation import validate_prediction_input
from chainrule.formulas.activations import sigmoid, softplus
from chainrule.formulas.losses import SoftmaxCrossEntropy
from chainrule.formulas.namespace import Array
from chainrule.network.network import Network
from chainrule.training.loop import History
from chainrule.utils.array_types import FloatArray


class InspectedMLP(FittedModel):
    """The view of a fitted `MLPClassifier` or `MLPRegressor`."""

    def __init__(self, estimator: Any, network: Network, example_encoder: ExampleEncoder) -> None:
        self._example_encoder = example_encoder
        self.estimator = estimator
        self.members = [network.model]
        self.feature_count = network.sizes[0]
        self.l2 = estimator.alpha
        self.histories = [History(list(getattr(estimator, "loss_curve_", ())))]
        if isinstance(estimator.random_state, int):
            self.settings = {"Seed": str(estimator.random_state)}
        if hasattr(estimator, "feature_names_in_"):
            self.feature_names = list(estimator.feature_names_in_)
        self.task = "regression"
        if isinstance(example_encoder, ClassificationEncoder):
            self.task = "multilabel" if example_encoder.is_multilabel else "classification"
            self.classes = example_encoder.classes
            self.has_probabilities = hasattr(estimator, "predict_proba")

    def encode_inputs(self, X: Any, member_index: int = 0) -> list[Any]:
        X = validate_prediction_input(self.estimator, X)
        return [validate_features(X, self.feature_count, self.members[0].dtype)]

    def encode_targets(self, y: Any) -> FloatArray:
        targets, _ = self._example_encoder.encode_targets(y, None)
        return targets

    def predict_outputs(self, X: Any) -> FloatArray:
        if self.classes is not None and self.has_probabilities:
            return np.asarray(self.estimator.predict_proba(X))
        predictions = self.estimator.predict(X)
        if sparse.issparse(predictions):
            predictions = predictions.toarray()
        if self.task == "classification":
            predictions = predictions[:, None] == self.classes
        return np.asarray(predictions, self.members[0].dtype).reshape(len(predictions), -1)

    def compute_named_outputs(
        self,
        xp: OutputNamespace,
        member_outputs: Sequence[Array],
        coverage: float,
        quantiles: Sequence[float] = (),
    ) -> dict[str, Array]:
        (z,) = member_outputs
        architecture = self.members[0].architecture
        h = architecture.loss.predict(xp, z)
        if self.classes is None:
            return {"prediction": h if architecture.output_count > 1 else xp.squeeze(h, axis=1)}

        softmax = SoftmaxCrossEntropy()
        if self.task == "multilabel":
            labels = xp.astype(h > 0.5, np.int64)
        elif len(self.classes) > 2:
            labels = xp.take(self.classes, xp.argmax(h, axis=1), axis=0)
            if not isinstance(architecture.loss, SoftmaxCrossEntropy):
                # One-versus-rest: normalize the sigmoids as logarithms, since all may underflow.
                h = softmax.predict(xp, -softplus(xp, -z))
        else:
            is_positive = xp.astype(xp.squeeze(h, axis=1) > 0.5, np.int64)
            labels = xp.take(self.classes[[0, -1]], is_positive, axis=0)
            is_binary = len(self.classes) == 2
            h = sigmoid(xp, xp.concat([-z, z], axis=1)) if is_binary else softmax.predict(xp, z)
        if not self.has_probabilities:
            return {"label": labels}
        return {"label": labels, "probabilities": h}
