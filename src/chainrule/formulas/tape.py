"""The symbolic tape: an ``xp`` that records a formula instead of computing it.

A formula called with `Symbol` arguments leaves a list of instructions on their `Tape`. Each code
generator (SIMD, CUDA C++, ONNX) passes that list to `replay` with a function that translates one
instruction, so Python's operators and the errors for unsupported constructs are defined only here.
"""

import numbers
import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NoReturn

import numpy as np

from chainrule.formulas.namespace import Array, Namespace

type Operand = int | tuple[object]
"""The index of an earlier instruction, or a constant wrapped in a 1-tuple."""

type Instruction = tuple[str, tuple[Operand, ...]]
"""An operation name and its operands. Plain tuples, because recording is part of every fit."""

FUNCTIONS = frozenset(name for name in vars(Namespace) if not name.startswith("_"))
"""The operation names that are functions of ``xp``."""

OPERATORS: dict[str, Callable[..., Array]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    ">>": operator.rshift,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "negate": operator.neg,
    "invert": operator.invert,
}
"""The operation names that are Python operators, with the equivalent functions."""

_UFUNC_OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
_NUMPY_TO_XP_NAMES = {"absolute": "abs", "sum": "row_sum", "max": "row_max"}


def _make_method(operation: str) -> Callable[..., Symbol]:
    def record(self: Symbol, *operands: object) -> Symbol:
        return self.tape.record(operation, self, *operands)

    return record


def _make_reflected_method(operation: str) -> Callable[..., Symbol]:
    def record(self: Symbol, left: object) -> Symbol:
        return self.tape.record(operation, left, self)

    return record


class Symbol:
    """The result of instruction ``index`` of ``tape``.

    A construct that cannot be recorded raises a `TypeError` that names the replacement.
    """

    __slots__ = ("index", "tape")

    def __init__(self, tape: Tape, index: int) -> None:
        self.tape = tape
        self.index = index

    __add__ = _make_method("+")
    __sub__ = _make_method("-")
    __mul__ = _make_method("*")
    __truediv__ = _make_method("/")
    __and__ = _make_method("&")
    __or__ = _make_method("|")
    __xor__ = _make_method("^")
    __rshift__ = _make_method(">>")
    __radd__ = _make_reflected_method("+")
    __rsub__ = _make_reflected_method("-")
    __rmul__ = _make_reflected_method("*")
    __rtruediv__ = _make_reflected_method("/")
    __rpow__ = _make_reflected_method("**")
    __rand__ = _make_reflected_method("&")
    __ror__ = _make_reflected_method("|")
    __rxor__ = _make_reflected_method("^")
    __lt__ = _make_method("<")
    __le__ = _make_method("<=")
    __gt__ = _make_method(">")
    __ge__ = _make_method(">=")
    __eq__ = _make_method("==")  # type: ignore[assignment]
    __ne__ = _make_method("!=")  # type: ignore[assignment]
    __neg__ = _make_method("negate")
    __invert__ = _make_method("invert")
    __abs__ = _make_method("abs")

    def __pos__(self) -> Symbol:
        return self

    def __pow__(self, exponent: object) -> Symbol:
        # Backends expand an integer exponent into multiplications, so 2.0 must be recorded as 2.
        if isinstance(exponent, numbers.Real) and float(exponent).is_integer():
            exponent = int(float(exponent))
        return self.tape.record("**", self, exponent)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "A formula runs on many values at once, so it cannot use if, and, or, max or min. "
            "Write xp.where(condition, a, b), &, |, xp.maximum or xp.minimum."
        )

    def __float__(self) -> NoReturn:
        raise TypeError("A formula cannot use the math module. Write xp.exp for math.exp.")

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: object, **options: object
    ) -> Symbol:
        # An operator with a NumPy scalar or array as its left operand arrives here.
        if ufunc.__name__ not in _UFUNC_OPERATORS:
            self.__array_function__(ufunc)
        return self.tape.record(_UFUNC_OPERATORS[ufunc.__name__], *operands)

    def __array_function__(self, function: Callable[..., object], *_: object) -> NoReturn:
        name = _NUMPY_TO_XP_NAMES.get(function.__name__, function.__name__)
        advice = f"Write xp.{name}." if name in FUNCTIONS else "Build it from the functions of xp."
        raise TypeError(f"A formula cannot call NumPy's function {function.__name__}. {advice}")


class Tape:
    """A `Namespace` whose functions append to ``instructions`` and return a `Symbol`."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []

    def record(self, operation: str, *operands: object) -> Symbol:
        """Append one instruction and return its result.

        Parameters
        ----------
        operation : str
            A name in `OPERATORS` or `FUNCTIONS`, or one that only the caller's backend defines,
            such as a load from memory.
        *operands : Symbol or constant
            Constants are passed through `encode_constant`.
        """
        encoded_operands = [
            operand.index if type(operand) is Symbol else self.encode_constant(operand)
            for operand in operands
        ]
        self.instructions.append((operation, tuple(encoded_operands)))
        return Symbol(self, len(self.instructions) - 1)

    def encode_constant(self, value: Any) -> Operand:
        """Return the operand for an int, a string or a float. Subclasses may accept more."""
        if isinstance(value, int | str):
            return (value,)
        return (to_scalar(value),)

    def __getattr__(self, name: str) -> Callable[..., Symbol]:
        if name not in FUNCTIONS:
            raise AttributeError(f"xp has no function {name}. Build it from the functions of xp.")
        return partial(self.record, name)

    def __dir__(self) -> frozenset[str]:
        return FUNCTIONS


def to_scalar(value: Any) -> float:
    """Convert a formula's constant to a float. Raise `TypeError` if it is an array."""
    if getattr(value, "ndim", 0):
        raise TypeError("A formula's constants must be scalars (single numbers), not arrays.")
    return float(value)


def replay[Value](instructions: Iterable[Instruction], emit: Callable[..., Value]) -> list[Value]:
    """Translate each instruction, in order, with ``emit(operation, *operands)``.

    An operand is a constant, or the value that ``emit`` returned for an earlier instruction.

    Returns
    -------
    list
        The value of each instruction, indexed by `Symbol.index`.
    """
    values: list[Value] = []
    for operation, operands in instructions:
        arguments = [
            operand[0] if isinstance(operand, tuple) else values[operand] for operand in operands
        ]
        values.append(emit(operation, *arguments))
    return values
