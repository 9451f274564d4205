import dataclasses

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from native_fixtures import force_variants
from sklearn.datasets import load_digits

from chainrule import MLPClassifier, Network
from chainrule.jit import target
from chainrule.jit.microkernels.fixed_point import FixedPointMicrokernel
from chainrule.jit.microkernels.int16 import Int16Microkernel
from chainrule.jit.target import Machine, Target

pytestmark = [
    pytest.mark.skipif(not target.get_target().supports_int16, reason="needs pmaddwd"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
SIZES = st.sampled_from([64, 65, 71, 88, 97, 130])


def compute_step(X, Y, weights, precision, allocate=np.copy, n_threads=1):
    """Return the change of each weight matrix of a linear network in one full-batch step."""
    sizes = [X.shape[1], *(W.shape[1] for W in weights)]
    start = (
        [allocate(W.astype(np.float32)) for W in weights],
        [allocate(np.zeros(size, np.float32)) for size in sizes[1:]],
    )
    options = {"precision": precision, "n_threads": n_threads, "start": start}
    network = Network(sizes, "identity", "squared_error", **options)
    network.fit(X, Y, epochs=1, batch_size=None, optimizer="gradient_descent", learning_rate=1)
    return [new - old for new, old in zip(network.weights, weights, strict=True)]


@settings(max_examples=5)
@given(st.tuples(SIZES, SIZES, SIZES), SIZES, st.integers(1, 3), st.booleans())
@example((1101, 600, 70), 67, 2, True)  # several depth passes and column blocks
@example((64, 65, 64), 511, 2, False)  # partial gradients
@pytest.mark.parametrize("skips_zeros", [False, True])
def test_step_is_within_rounding_error_of_float32(
    each_target, eager_threads, use_guard_pages, skips_zeros, sizes, row_count, n_threads, at_end
):
    if not each_target.supports_int16:
        pytest.skip("needs pmaddwd at this vector width")
    if skips_zeros and each_target.name == "sse2":
        pytest.skip("skips zeros in float32")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, sizes[0])) * rng.choice([0, 1, 1], (row_count, sizes[0]))
    Y = rng.normal(size=(row_count, sizes[2]))
    weights = [rng.normal(0, shape[0] ** -0.5, shape) for shape in (sizes[:2], sizes[1:])]
    expected_steps = compute_step(X, Y, weights, None)
    with pytest.MonkeyPatch.context() as patch:
        force_variants(patch, lambda variant: skips_zeros and variant.transposes_result <= at_end)
        actual_steps = compute_step(X, Y, weights, "mixed", use_guard_pages(at_end), n_threads)
    for actual, expected in zip(actual_steps, expected_steps, strict=True):
        assert 1e-5 < abs(actual - expected).max() / abs(expected).max() < 3e-3


@pytest.fixture(params=["dense", "skipping", "transposed skipping"])
def each_kernel(request, monkeypatch):
    is_transposed = request.param == "transposed skipping"
    force_variants(
        monkeypatch,
        lambda variant: (
            request.param != "dense"
            and (variant.sparse.is_depth_contiguous or variant.transposes_result == is_transposed)
        ),
    )


@pytest.mark.parametrize("magnitude", [1, 1e6])
def test_largest_sums_do_not_overflow(each_kernel, magnitude):
    X = np.full((512, 1024), magnitude)
    weights = [np.eye(1024), np.full((1024, 64), -1 / magnitude / 1024)]
    _, step = compute_step(X, np.zeros((512, 64)), weights, "mixed")
    np.testing.assert_allclose(step, magnitude, rtol=2e-3)


def test_gradient_of_each_input_keeps_its_own_scale(each_kernel):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 64)) * np.geomspace(1e-6, 1e6, 64)
    X[:, 5] = 0
    arguments = X, rng.normal(size=(100, 64)), [np.zeros((64, 64))]
    (actual,) = compute_step(*arguments, "mixed")
    (expected,) = compute_step(*arguments, None)
    assert (abs(actual - expected).max(axis=1) <= 3e-3 * abs(expected).max(axis=1)).all()


@pytest.mark.parametrize("large_rows", [slice(None), slice(37, 38), slice(99, 100)])
def test_one_large_input_does_not_erase_the_others(each_kernel, eager_threads, large_rows):
    rng = np.random.default_rng(0)
    scales = np.ones(64)
    scales[0] = 1e5
    X = rng.normal(size=(100, 64))
    X[:, 0] = 0
    X[large_rows, 0] = scales[0]
    arguments = X, np.zeros((100, 64)), [rng.normal(size=(64, 64)) / scales[:, None]]
    (actual,) = compute_step(*arguments, "mixed", n_threads=3)
    (expected,) = compute_step(*arguments, None)
    assert (abs(actual - expected).max(axis=1) <= 5e-3 * abs(expected).max(axis=1)).all()


def test_training_matches_float32_on_any_thread_count(eager_threads):
    X, y = load_digits(return_X_y=True)

    def fit(precision, n_threads):
        options = {"precision": precision, "n_threads": n_threads}
        return MLPClassifier((256, 128), max_iter=6, random_state=0, **options).fit(X / 16, y)

    reference = fit("float32", 1).loss_curve_
    losses = fit("mixed", 1).loss_curve_
    assert losses == fit("mixed", 2).loss_curve_ == fit("mixed", 3).loss_curve_ != reference
    np.testing.assert_allclose(losses, reference, rtol=0.01)


def test_divergence_is_detected(each_kernel):
    X = np.random.default_rng(0).normal(size=(128, 64))
    network = Network([64, 64, 64], "identity", "squared_error", precision="mixed")
    with pytest.raises(ValueError, match="diverged"):
        network.fit(X, X, epochs=50, optimizer="gradient_descent", learning_rate=1e3)


def test_unsupported_processor_warns(monkeypatch):
    unsupported = dataclasses.replace(target.get_target(), supports_int16=False)
    monkeypatch.setattr(target, "get_target", lambda: unsupported)
    with pytest.warns(UserWarning, match="trains in float32"):
        Network([2, 2], precision="mixed").fit([[0, 1]], [1], epochs=1)


@pytest.mark.parametrize("cpu", ["skylake-avx512", "znver4"])
def test_avx512_instructions_compile(cpu):
    machine = Machine(Target("avx512", cpu, "", 64, 32, supports_int16=True), np.dtype(np.float32))
    microkernel = Int16Microkernel(machine)
    assert microkernel.compile_multiply(microkernel.panel_vector_count + 1).address
    assert microkernel.compile_conversion(is_depth_contiguous=True).address
    assert FixedPointMicrokernel(machine, 8, is_depth_contiguous=True).compile_multiply().address
