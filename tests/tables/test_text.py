"""Free text becomes weights of hashed n-grams."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier

from chainrule.tables import text
from chainrule.tables.encoder import TableEncoder
from chainrule.tables.raw_columns import factorize_cells
from chainrule.tables.text import TextFeature

pytestmark = pytest.mark.filterwarnings("ignore::chainrule.tables.log.TableWarning")

FILLER_WORDS = [f"word{index}" for index in range(300)]


def transform(feature, strings):
    return feature.transform(factorize_cells(strings)).toarray()


def generate_texts(rng, y, keywords, filler_count, separator=" "):
    return [
        separator.join([*rng.choice(FILLER_WORDS, filler_count), rng.choice(keywords[label])])
        for label in y
    ]


@pytest.mark.parametrize(
    ("keywords", "filler_count", "separator"),
    [
        ([["broken", "late"], ["lovely", "prompt"]], 8, " "),
        ([["not good", "very bad"], ["very good", "not bad"]], 8, " "),
        ([["很差", "太慢"], ["很好", "满意"]], 3, ""),
        ([["clerk", "cashier"], ["director", "chief"]], 1, " "),
    ],
)
def test_linear_model_learns_from_the_ngrams(rng, keywords, filler_count, separator):
    y = rng.integers(2, size=900)
    X = pd.DataFrame({"review": generate_texts(rng, y, keywords, filler_count, separator)})
    encoder = pickle.loads(pickle.dumps(TableEncoder.fit(X[:600], y[:600])))
    slots = encoder.transform(X).slots
    assert encoder.columns[0].kind == "text"
    assert RidgeClassifier().fit(slots[:600], y[:600]).score(slots[600:], y[600:]) > 0.95


def test_short_strings_unrelated_to_the_target_are_left_out(rng):
    names = generate_texts(rng, [0] * 500, [FILLER_WORDS], 1)
    X = pd.DataFrame({"name": names, "x": rng.normal(size=500)})
    assert TableEncoder.fit(X, rng.integers(2, size=500)).columns[0].kind == "left out"


def test_case_spacing_and_neighbors_do_not_change_a_row(monkeypatch):
    strings = ["The quick fox", "the lazy dog", "a quick dog", "", "?!"]
    feature = TextFeature.fit(0, strings, 1000)
    expected = transform(feature, strings)
    np.testing.assert_array_equal(transform(feature, ["THE  quick\nFOX"])[0], expected[0])
    np.testing.assert_allclose(np.square(expected).sum(axis=1), [2, 2, 2, 0, 0], rtol=1e-6)
    monkeypatch.setattr(text, "_CHUNK_CHARACTER_COUNT", 1)
    np.testing.assert_array_equal(transform(feature, strings), expected)


def test_hash_function_is_that_of_stored_models():
    assert TextFeature.fit(0, ["ab é", "ab é"], 4).buckets.tolist() == [
        748479,
        1416164,
        1924984,
        2140051,
    ]


def test_text_slots_follow_the_slots_of_earlier_columns(rng):
    texts = generate_texts(rng, [0] * 100, [FILLER_WORDS], 8)
    X = pd.DataFrame({"a": ["x", "y"] * 50, "review": texts, "b": ["u", "v"] * 50})
    encoder = TableEncoder.fit(X)
    owners = encoder.sparse_column_indices[encoder.transform(X[:1]).slots.indices]
    assert owners.tolist() == [0, *[1] * (len(owners) - 2), 2]
    assert encoder.transform(X[:0]).slots.shape == (0, encoder.lookup_offsets[-1])
