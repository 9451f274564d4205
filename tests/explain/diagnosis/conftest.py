import operator
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

LEARNERS_DIRECTORY = Path(__file__).parent / "learners"


@pytest.fixture
def load_learner(tmp_path):
    """Return a function that loads "module:name" from learners/, with text replacements."""

    def load(reference, replacements=None):
        module_name, name = reference.split(":")
        source = (LEARNERS_DIRECTORY / f"{module_name}.py").read_text("utf-8")
        for old, new in (replacements or {}).items():
            assert old in source
            source = source.replace(old, new)
        path = tmp_path / "mine.py"
        path.write_text(source, "utf-8")
        return operator.attrgetter(name)(SimpleNamespace(**runpy.run_path(str(path))))

    return load
