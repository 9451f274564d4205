"""On a processor without the bfloat16 instruction, two multiply-adds emulate it."""

import dataclasses

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits

import chainrule
from chainrule import MLPClassifier, Network
from chainrule.jit import target
from chainrule.jit.microkernels.bfloat16 import Bfloat16Microkernel
from chainrule.jit.target import Machine, Target

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SIZES = st.sampled_from([24, 25, 31, 32, 33, 47, 65, 97, 130])


def emulate_multiply_add(microkernel, left, right, sums):
    for extract_term in lambda bits: bits & -0x10000, lambda bits: bits << 16:
        factors = [extract_term(x.bitcast_to_int()).bitcast_to_float() for x in (left, right)]
        sums = sums.simd.fma(*factors, sums)
    return sums


@pytest.fixture
def bfloat16_target(monkeypatch):
    host = target.get_target()
    if not host.supports_bfloat16:
        emulated = dataclasses.replace(
            host, vector_bytes=64, register_count=32, supports_bfloat16=True, supports_int16=False
        )
        monkeypatch.setattr(target, "get_target", lambda: emulated)
        monkeypatch.setattr(Bfloat16Microkernel, "multiply_add", emulate_multiply_add)


def round_to_bfloat16(x):
    bits = x.astype(np.float32).view(np.uint32) + 0x8000 & 0xFFFF0000
    return bits.view(np.float32).astype(np.float64)


@settings(max_examples=15)
@given(st.tuples(SIZES, SIZES, SIZES), SIZES, st.integers(1, 3), st.booleans())
@example((1601, 300, 30), 49, 2, True)  # several depth passes and column blocks
@example((24, 25, 24), 501, 2, False)  # partial gradients
def test_step_equals_that_with_rounded_operands(
    bfloat16_target, eager_threads, use_guard_pages, sizes, row_count, n_threads, at_end
):
    # 9-bit integers: bfloat16 must round them, and float32 sums them almost exactly.
    rng = np.random.default_rng(0)
    X = rng.integers(-1, 2, (row_count, sizes[0]))
    W1 = rng.integers(-511, 512, sizes[:2])
    W2 = rng.integers(-1, 2, sizes[1:])
    Y = rng.integers(-511, 512, (row_count, sizes[2]))
    copy_to_guarded = use_guard_pages(at_end)
    weights = [copy_to_guarded(W.astype(np.float32)) for W in (W1, W2)]
    biases = [copy_to_guarded(np.zeros(size, np.float32)) for size in sizes[1:]]
    options = {"precision": "bfloat16", "n_threads": n_threads, "start": (weights, biases)}
    network = Network(sizes, "identity", "squared_error", **options)
    network.fit(X, Y, epochs=1, batch_size=None, optimizer="gradient_descent", learning_rate=1)

    A = round_to_bfloat16(X @ round_to_bfloat16(W1))
    delta = round_to_bfloat16((A @ W2 - Y).astype(np.float32) * np.float32(1 / row_count))
    expected_weights = W1 - X.T @ round_to_bfloat16(delta @ W2.T), W2 - A.T @ delta
    for actual, expected in zip(network.weights, expected_weights, strict=True):
        assert np.median(abs(actual - expected)) < 1e-6 * abs(expected).max()
        np.testing.assert_allclose(actual, expected, atol=1e-3 * abs(expected).max())
    unrounded = W2 - (X @ W1).T @ (X @ W1 @ W2 - Y) / row_count
    assert np.median(abs(network.weights[1] - unrounded)) > 1e-5 * abs(unrounded).max()


def test_training_matches_float32_on_any_thread_count(bfloat16_target, eager_threads, tmp_path):
    X, y = load_digits(return_X_y=True)

    def fit(precision, n_threads):
        options = {"precision": precision, "n_threads": n_threads}
        model = MLPClassifier((64, 48), max_iter=20, random_state=0, **options)
        return model.fit(X / 16, y)  # the last batch has an odd row count

    reference = fit("float32", 1)
    model = fit("bfloat16", 1)
    assert model.coefs_[0].dtype == np.float32
    assert model.loss_curve_ == fit("bfloat16", 3).loss_curve_ != reference.loss_curve_
    np.testing.assert_allclose(model.loss_curve_, reference.loss_curve_, rtol=0.02)
    chainrule.save(model, tmp_path / "model.safetensors")
    assert chainrule.load(tmp_path / "model.safetensors").network_.precision == "bfloat16"


def test_unsupported_processor_warns_and_uses_float32(monkeypatch, engine):
    unsupported = dataclasses.replace(target.get_target(), supports_bfloat16=False)
    monkeypatch.setattr(target, "get_target", lambda: unsupported)
    X = np.random.default_rng(0).normal(size=(64, 40))

    def fit(precision):
        network = Network([40, 40], loss="huber", engine=engine, precision=precision)
        return network.fit(X, X, epochs=2).cost

    with pytest.warns(UserWarning, match="float32"):
        costs = fit("bfloat16")
    assert costs == fit(None)


@pytest.mark.skipif(not target.get_target().is_x86, reason="needs LLVM's x86 backend")
@pytest.mark.parametrize("vector_count", range(1, 6))
def test_hardware_instruction_compiles(vector_count):
    zen4 = Target("avx512", "znver4", "", 64, 32, supports_bfloat16=True)
    microkernel = Bfloat16Microkernel(Machine(zen4, np.dtype(np.float32)))
    assert microkernel.compile_multiply(vector_count).address


def test_invalid_precision_is_rejected():
    with pytest.raises(ValueError, match="precision must be"):
        Network([2, 2], precision="half")
    with pytest.raises(ValueError, match="dtype='float32'"):
        Network([2, 2], dtype="float64", precision="bfloat16")
    with pytest.raises(ValueError, match="precision cannot be used with optimizer='lbfgs'"):
        Network([2, 2], precision="bfloat16").fit([[0, 1]], [1], optimizer="lbfgs")
