"""The data-dependent initial parameters of a member."""

import math

import numpy as np

from chainrule.engines.model import Model
from chainrule.estimators.tabular.architecture import MAX_EMBEDDED_FEATURES
from chainrule.estimators.tabular.hyperparameters import Hyperparameters
from chainrule.estimators.tabular.inputs import BranchMatrices, EncodedDataset, select_branch_inputs
from chainrule.formulas.namespace import NumpyNamespace
from chainrule.layers.architecture import Architecture
from chainrule.tables.target_statistics import to_target_matrix
from chainrule.utils.allocation import allocate_aligned
from chainrule.utils.array_types import FloatArray, IndexArray

FREQUENCY_RANGE = (0.1, 2.0)
"""In cycles per unit of an encoded feature. Low frequencies fit trends, and high ones detail."""

MAX_RANDOM_EMBEDDINGS = 2048
MAX_SCREENED_CELLS = 1 << 23


def allocate_model(architecture: Architecture, thread_count: int | None) -> Model:
    """Return a float32 model whose parameters are all zero."""
    parameters = [
        allocate_aligned(math.prod(spec.shape), np.float32).reshape(spec.shape)
        for spec in architecture.parameter_specs
    ]
    return Model(architecture, parameters, n_threads=thread_count)


def initialize_member(
    model: Model,
    settings: Hyperparameters,
    sample: BranchMatrices,
    prior: FloatArray,
    seed: int,
    screening_data: tuple[EncodedDataset, IndexArray] | None,
) -> None:
    """Overwrite the parameters of ``model``, so that it predicts ``prior`` for every row.

    Parameters
    ----------
    sample : BranchMatrices
        The rows on which the hidden units are standardized.
    screening_data : (EncodedDataset, row indices) or None
        The member's training rows, from which the features of a wide table get their scales.
    """
    for spec, array in zip(model.architecture.parameter_specs, model.parameters, strict=True):
        array[...] = spec.initial_value
    rng = np.random.default_rng(seed)
    branch_names = model.architecture.branch_names
    if settings.embedding in branch_names:
        _initialize_embedding_branch(model, settings, sample["numeric"], rng)
    if "categorical" in branch_names:
        weights = model.get_branch_parameters("categorical")[0]["W"]
        # The weights of rare inputs barely train, so with many inputs they must start near zero.
        deviation = 0.1 if len(weights) <= MAX_RANDOM_EMBEDDINGS else 0.01
        weights[:] = deviation * rng.standard_normal(weights.shape, np.float32)
    if screening_data is not None:
        _screen_wide_branches(model, *screening_data, rng)
    _initialize_hidden_layers(model, settings, sample, rng)
    model.layer_parameters[-1]["b"][:] = prior


def _initialize_embedding_branch(
    model: Model, settings: Hyperparameters, features: FloatArray, rng: np.random.Generator
) -> None:
    basis, mixing = model.get_branch_parameters(settings.embedding)
    if settings.embedding == "periodic":
        frequencies = np.geomspace(*FREQUENCY_RANGE, settings.frequency_count)
        angular_frequencies = 2 * np.pi * settings.frequency_scale * frequencies
        basis["W"][:] = rng.normal(size=basis["W"].shape) * angular_frequencies
        basis["b"][:] = rng.uniform(-np.pi, np.pi, basis["b"].shape)
    else:
        levels = np.linspace(0.005, 0.995, settings.frequency_count + 1)
        quantiles = np.quantile(features, levels, axis=0)
        # Evenly spaced edges are mixed in, since tied values have equal quantiles.
        even_edges = np.linspace(quantiles[0], quantiles[-1], len(levels))
        edges = (0.7 * quantiles + 0.3 * even_edges).T
        widths = np.maximum(np.diff(edges), 0.02)
        basis["W"][:] = 2 / widths
        basis["b"][:] = (-(edges[:, 1:] + edges[:, :-1]) / widths).ravel()
    mixing_weights = rng.uniform(-0.3, 0.3, mixing["W"].shape) * settings.mixing_gain
    mixing["W"][:] = mixing_weights / np.sqrt(settings.frequency_count)


def _initialize_hidden_layers(
    model: Model, settings: Hyperparameters, sample: BranchMatrices, rng: np.random.Generator
) -> None:
    """Give each unit's z a variance of 1 on ``sample``, and a zero inside the range of the data."""
    activations = model.compute_trunk_inputs(select_branch_inputs(sample, model.architecture))
    xp = NumpyNamespace(model.dtype)
    for layer, parameters in zip(
        model.architecture.trunk[:-1], model.trunk_parameters, strict=False
    ):
        weights = rng.standard_normal(parameters["W"].shape, np.float32)
        z = activations @ weights
        deviations = z.std(axis=0)
        deviations[deviations < 1e-3] = np.sqrt(layer.input_count)
        # Each unit's zero is a random convex combination of five rows.
        row_indices = rng.integers(len(z), size=(layer.output_count, 5))
        selected_z = z[row_indices, np.arange(layer.output_count)[:, None]]
        zeros = (selected_z * rng.dirichlet(np.ones(5), layer.output_count)).sum(axis=1)
        parameters["W"][:] = weights / deviations
        parameters["b"][:] = -zeros / deviations
        if "alpha" in parameters:
            parameters["alpha"][:] = settings.initial_alpha
        z = z / deviations + parameters["b"]
        activations = layer.operations[0].forward(xp, z, parameters)


def _screen_wide_branches(
    model: Model, dataset: EncodedDataset, row_indices: IndexArray, rng: np.random.Generator
) -> None:
    """Scale the features of a wide table by their association with the target.

    Among thousands of features, a network memorizes noise before it finds the few relevant ones.
    """
    for name in "numeric", "binary":
        matrix = dataset.matrices[name]
        feature_count = matrix.shape[1]
        if feature_count > MAX_EMBEDDED_FEATURES:
            rows = rng.permutation(row_indices)[: MAX_SCREENED_CELLS // feature_count]
            scales = _compute_screening_scales(matrix[rows], dataset.targets[rows])
            model.get_branch_parameters(name)[0]["scale"][:] = scales


def _standardize_columns(matrix: FloatArray) -> FloatArray:
    centered = matrix - matrix.mean(axis=0)
    return np.asarray(centered / np.maximum(centered.std(axis=0), 1e-4), np.float32)


def _compute_screening_scales(X: FloatArray, targets: FloatArray) -> FloatArray:
    """Return a scale for each feature, with a mean square of 1. Without signal, all are equal."""
    row_count, feature_count = X.shape
    x = _standardize_columns(X)
    y = _standardize_columns(to_target_matrix(targets))
    # Divided by row_count, these are squared z-scores of a slope and of a U-shape.
    linear_scores = np.square(np.einsum("rc,ro->oc", x, y))
    u_shape_scores = np.square(np.einsum("rc,ro->oc", _standardize_columns(np.abs(x)), y))
    scores = np.maximum(linear_scores, u_shape_scores).max(axis=0) / row_count
    max_noise_score = 2 * np.log(feature_count * y.shape[1]) - 4
    # If the typical feature beats noise, the signal is diffuse and all features keep some weight.
    mean_score = linear_scores.mean(axis=0).clip(max=4 * row_count).mean() / row_count
    diffuse_signal = max(mean_score - 1, 0)
    variances = np.maximum(scores - max_noise_score, 0) / 20 + diffuse_signal / 4
    variances = np.minimum(variances + 1 / feature_count, 1)
    return np.asarray(np.sqrt(variances / variances.mean()))
