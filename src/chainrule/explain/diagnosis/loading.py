"""Loading of a learner's functions from a script or notebook, without running its experiments."""

import ast
import contextlib
import json
import linecache
import logging
import operator
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

from chainrule.explain.diagnosis.calling.programs import infer_stage

logger = logging.getLogger(__name__)

_DEFINITIONS = ast.FunctionDef, ast.ClassDef


@contextlib.contextmanager
def load_code(path: Path, names: Sequence[str]) -> Iterator[object]:
    """Yield the objects that a file defines under ``names``, in the form that `diagnose` takes.

    Only the top-level statements that those objects depend on are run, so that the file's data is
    not loaded and its network is not trained. Inside the context, the file can import the modules
    in its directory.

    Parameters
    ----------
    path : Path
        A Python file or a Jupyter notebook.
    names : sequence of str
        Names such as "backprop" or "Network.backprop". Without any, the module is yielded.

    Raises
    ------
    ValueError
        The file does not exist, a statement fails, or a name is not defined.
    """
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    directory = str(path.resolve().parent)
    module = ModuleType(path.name)  # with its suffix, the name is that of no importable module
    module.__file__ = str(path)
    sys.path.insert(0, directory)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        with contextlib.redirect_stdout(sys.stderr):
            _run_required_statements(path, module, [name.partition(".")[0] for name in names])
        objects = tuple(_get_object(module, name, path) for name in names)
        yield objects[0] if len(objects) == 1 else objects or module
    finally:
        sys.path.remove(directory)
        del sys.modules[module.__name__]


def _read_source(path: Path) -> str | bytes:
    if path.suffix != ".ipynb":
        return path.read_bytes()  # the parser detects the encoding
    cells = json.loads(path.read_bytes())["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    python_sources = [source for source in sources if not source.startswith("%%")]
    source = re.sub(r"(?m)^[%!]", "# ", "\n".join(python_sources))
    # A diagnosis quotes the failing line, which is not a line of the notebook's JSON.
    linecache.cache[str(path)] = (len(source), None, source.splitlines(True), str(path))
    return source


def _list_bound_names(node: ast.AST) -> set[str]:
    """Return the global names that a top-level statement assigns, or whose objects it modifies."""
    if isinstance(node, _DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.alias):
        return {(node.asname or node.name).partition(".")[0]}
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
        return _list_read_names(node.value)
    return set().union(*map(_list_bound_names, ast.iter_child_nodes(node)))


def _list_read_names(node: ast.AST) -> set[str]:
    """Return the global names that a statement, or a function that it defines, may read."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    names = set[str]().union(*map(_list_read_names, ast.iter_child_nodes(node)))
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        for child in ast.walk(node):
            if isinstance(child, ast.arg):
                names.discard(child.arg)
            elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
                names.discard(child.id)
    return names


def _select_statements(statements: Sequence[ast.stmt], names: Sequence[str]) -> list[ast.stmt]:
    """Return the statements that ``names`` and the forward and cost functions depend on."""
    required_names = {*names, "*", "sys"}
    for statement in statements:
        if (isinstance(statement, ast.FunctionDef) and infer_stage(statement.name)) or (
            isinstance(statement, ast.ClassDef) and not names
        ):
            required_names.add(statement.name)
    selected: list[ast.stmt] = []
    while additions := [
        statement
        for statement in statements
        if statement not in selected
        and (_list_bound_names(statement) & required_names or _extends_import_path(statement))
    ]:
        selected += additions
        required_names.update(*map(_list_read_names, additions))
    return sorted(selected, key=statements.index)


def _extends_import_path(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and ast.unparse(statement).startswith("sys.path.")


def _run_required_statements(path: Path, module: ModuleType, names: Sequence[str]) -> None:
    try:
        statements = ast.parse(_read_source(path), path).body
    except (SyntaxError, ValueError, KeyError) as error:
        raise ValueError(f"Reading {path} failed: {type(error).__name__}: {error}") from None
    definitions = [
        statement.name for statement in statements if isinstance(statement, _DEFINITIONS)
    ]
    bound_names = set().union(*map(_list_bound_names, statements))
    for name in names:
        if name not in bound_names and "*" not in bound_names:
            raise ValueError(
                f"{path} has no {name}. It defines: {', '.join(definitions) or 'none'}."
            )

    for statement in _select_statements(statements, names):
        try:
            exec(compile(ast.Module([statement], []), path, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            if isinstance(error, ImportError) and "*" in _list_bound_names(statement):
                # Courses import their test cases this way. A name that is missing fails later.
                logger.warning("Skipped line %d of %s: %s", statement.lineno, path, error)
                continue
            frames = traceback.extract_tb(error.__traceback__)
            line_number = [frame.lineno for frame in frames if frame.filename == str(path)][-1]
            raise ValueError(
                f"Running {path} failed at line {line_number}: {type(error).__name__}: {error}"
            ) from None


def _get_object(module: ModuleType, name: str, path: Path) -> object:
    try:
        return operator.attrgetter(name)(module)
    except AttributeError:
        raise ValueError(f"{path} has no {name}.") from None
