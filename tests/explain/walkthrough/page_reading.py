"""What a reader sees on the page, as Python values."""

import json
import re
from pathlib import Path

import numpy as np

_TO_ASCII = str.maketrans("−⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "--0123456789")

_READ_MATRICES = Path(__file__).with_name("read_matrices.js").read_text("utf-8")
_VISIT_ALL_STATES = Path(__file__).with_name("visit_all_states.js").read_text("utf-8")


def parse_number(text):
    return float(text.translate(_TO_ASCII).replace("×10", "e").lstrip("× "))


def parse_page_data(document):
    return json.loads(re.search(r"const trace = (.*);", document)[1])


def read_numbers(page, selector):
    return [parse_number(text) for text in page.locator(selector).all_text_contents()]


def read_matrices(page):
    """Return the displayed values, the value of their last digit and the shape, by name."""
    matrices = {}
    for name, cells, power, shape in page.evaluate(_READ_MATRICES):
        scale = 10 ** parse_number(power)
        last_digit = scale / 10 ** len(cells[0][0].partition(".")[2])
        matrices.setdefault(name, (np.vectorize(parse_number)(cells) * scale, last_digit, shape))
    return matrices


def assert_shows_matrices(page, expected_matrices):
    matrices = read_matrices(page)
    for name, values in expected_matrices.items():
        actual, last_digit, shape = matrices[name]
        expected = values.reshape(len(values), -1)
        assert abs(actual - expected).max() <= 0.501 * last_digit, name
        assert shape == "{} × {}".format(*expected.shape)


def visit_all_states(page):
    """Return the text of all states, and descriptions of anything clipped or overflowing."""
    return page.evaluate(_VISIT_ALL_STATES)
