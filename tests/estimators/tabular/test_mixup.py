import numpy as np
from scipy import sparse

from chainrule.engines.job import Examples
from chainrule.estimators.tabular import mixup
from chainrule.estimators.tabular.mixup import MixupSource, mix_examples

ROW_COUNT = 20
TRAINING_ROWS = np.arange(0, ROW_COUNT, 2)


def list_blocks(targets, epoch_index=0):
    """Return one round over one-hot inputs, whose mixed rows show their coefficients."""
    identity = np.eye(ROW_COUNT, dtype=np.float32)
    examples = Examples([identity, sparse.csr_matrix(identity)], targets)
    source = MixupSource(examples, TRAINING_ROWS, 1000, seed=0, batch_size=8, output_count=3)
    return [block for block, _ in source.iterate_blocks(epoch_index)]


def test_inputs_and_class_targets_are_mixed_alike():
    labels = np.arange(ROW_COUNT) % 3
    (block,) = list_blocks(labels.astype(np.float32))
    coefficients, sparse_coefficients = block.inputs
    np.testing.assert_allclose(coefficients.sum(axis=1), 1, rtol=1e-6)
    assert coefficients.max(axis=1).min() >= 0.5
    assert 0.2 < (coefficients.max(axis=1) < 1).mean() < 0.35
    np.testing.assert_allclose(sparse_coefficients.toarray(), coefficients)
    np.testing.assert_allclose(block.targets, coefficients @ np.eye(3)[labels], rtol=1e-6)


def test_held_out_rows_are_never_partners():
    (block,) = list_blocks(np.zeros((ROW_COUNT, 1), np.float32))
    assert np.flatnonzero(block.inputs[0].any(axis=0)).tolist() == TRAINING_ROWS.tolist()


def test_round_depends_only_on_its_index():
    targets = np.arange(ROW_COUNT, dtype=np.float32)[:, None]
    first, repeated, second = (list_blocks(targets, index)[0].targets for index in (0, 0, 1))
    assert (first == repeated).all()
    assert (first != second).any()


def test_wide_rows_come_in_blocks_of_whole_batches(monkeypatch):
    monkeypatch.setattr(mixup, "MAX_BLOCK_CELLS", 1000)
    row_counts = [block.row_count for block in list_blocks(np.zeros(ROW_COUNT, np.float32))]
    assert sum(row_counts) == 1000
    assert set(row_counts[:-1]) == {48}


def test_weighted_target_is_preserved():
    targets = np.array([[100], [1]], np.float32)
    weights = np.array([0.01, 2], np.float32)
    mixing = sparse.csr_array(np.array([[0.5, 0.5]], np.float32))
    mixed = mix_examples(Examples([targets], targets, weights), mixing, 1)
    np.testing.assert_allclose(mixed.sample_weights, [1.005])
    np.testing.assert_allclose(mixed.targets[0] * mixed.sample_weights, [1.5], rtol=1e-6)
