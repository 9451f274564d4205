"""Small models and data sets that several test modules share."""

import ctypes
import mmap

import numpy as np
from scipy import sparse

from chainrule import unroll
from chainrule.engines.job import Examples
from chainrule.engines.model import Model
from chainrule.formulas.activations import SiLU, Sine
from chainrule.formulas.losses import SoftmaxCrossEntropy
from chainrule.layers.architecture import Architecture, Layer
from chainrule.layers.operations import ApplyActivation, BlendedActivation, Dropout, Scale
from chainrule.utils.arithmetic import round_up


def make_xor_data(row_count=300):
    """Return four normal features, and labels that depend on the signs of the first two."""
    X = np.random.default_rng(0).normal(size=(row_count, 4))
    return X, (X[:, 0] * X[:, 1] > 0).astype(int)


def flatten_weights(network):
    return unroll(network.thetas)


def generate_targets(loss, rng, row_count, output_count):
    """Return random targets that are valid for ``loss``."""
    if isinstance(loss, SoftmaxCrossEntropy):
        return rng.dirichlet(np.ones(output_count), row_count)
    shape = (row_count, loss.count_targets(output_count))
    if loss.target_range[0] == 0:
        return rng.random(shape).round(1)
    if loss.target_range[0] > 0:
        return rng.uniform(0.1, 2, shape)
    return rng.normal(size=shape)


def make_random_model(architecture, dtype, engine, allocate=np.copy, n_threads=None):
    """Return a model with random parameters. ``allocate`` copies each array to its final memory."""
    rng = np.random.default_rng(1)
    parameters = []
    for spec in architecture.parameter_specs:
        values = spec.initial_value + rng.normal(0, spec.shape[0] ** -0.5, spec.shape)
        parameters.append(allocate(values.astype(dtype)))
    return Model(architecture, parameters, engine, n_threads)


def make_branched_architecture(
    numeric_count=3,
    frequency_count=5,
    embedding_width=3,
    category_count=11,
    hidden_width=17,
    output_count=4,
):
    """Return an architecture with grouped, weightless, sparse and dense layers."""
    sine_count = numeric_count * frequency_count
    embedded_count = numeric_count * embedding_width
    branches = {
        "periodic": (
            Layer(numeric_count, sine_count, (ApplyActivation(Sine()),), group_count=numeric_count),
            Layer(sine_count, embedded_count, (Scale(),), group_count=numeric_count),
        ),
        "numeric": (
            Layer(numeric_count, numeric_count, (Scale(),), has_weights=False, has_bias=False),
        ),
        "categorical": (Layer(category_count, embedding_width, has_bias=False),),
        "identity": (Layer(2, 2, has_weights=False, has_bias=False),),
    }
    concatenated_width = sum(branch[-1].output_count for branch in branches.values())
    trunk = (
        Layer(concatenated_width, hidden_width, (BlendedActivation(SiLU()), Dropout(0.25))),
        Layer(hidden_width, output_count),
    )
    return Architecture(trunk, SoftmaxCrossEntropy(), tuple(branches.values()), tuple(branches))


def make_branched_examples(architecture, row_count, dtype, allocate=np.copy):
    """Return weighted examples for `make_branched_architecture`, with one sparse input."""
    rng = np.random.default_rng(2)
    inputs = [
        allocate(rng.normal(size=(row_count, layer.input_count)).astype(dtype))
        for layer in architecture.input_layers
    ]
    sparse_index = architecture.branch_names.index("categorical")
    matrix = sparse.csr_array(inputs[sparse_index] * (inputs[sparse_index] > 0.7))
    matrix.data = allocate(matrix.data)
    matrix.indices = allocate(matrix.indices)
    inputs[sparse_index] = matrix
    labels = rng.integers(architecture.output_count, size=row_count).astype(dtype)
    return Examples(inputs, allocate(labels), allocate(rng.random(row_count).astype(dtype)))


def allocate_guarded(count, dtype, at_end):
    """Return zeros adjacent to a guard page, so that any access beyond that end faults."""
    byte_count = count * np.dtype(dtype).itemsize
    page_size = mmap.PAGESIZE
    mapping = mmap.mmap(-1, round_up(byte_count, page_size) + 2 * page_size)
    memory = np.frombuffer(mapping, np.uint8)
    for guard_page in memory[:page_size], memory[-page_size:]:
        address = ctypes.c_void_p(guard_page.ctypes.data)
        assert ctypes.CDLL(None).mprotect(address, page_size, 0) == 0
    start = len(memory) - page_size - byte_count if at_end else page_size
    return memory[start : start + byte_count].view(dtype)
