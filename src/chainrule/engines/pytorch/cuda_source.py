"""Replay of a tape as CUDA C++ statements, which compute one element in one thread."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from chainrule.formulas.tape import OPERATORS

type CudaType = Literal["real", "int", "bool"]

_COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!="})
_BITWISE_OPERATORS = frozenset({"&", "|", "^"})
# A function of xp that is not listed here has the same name in CUDA or in kernels.cuh.
_RENAMED_FUNCTIONS = {"abs": "fabs", "to_float": "real", "**": "pow"}


@dataclass(frozen=True)
class Variable:
    """A constant local variable of the generated code."""

    name: str
    type: CudaType


def format_operand(operand: Variable | float, cuda_type: CudaType = "real") -> str:
    """Return the C++ expression for a variable or a constant, converted to ``cuda_type``."""
    if isinstance(operand, Variable):
        return operand.name if operand.type == cuda_type else f"{cuda_type}({operand.name})"
    if cuda_type == "bool":
        return "true" if operand else "false"
    if cuda_type == "int":
        return f"int({int(operand)})"
    if math.isfinite(operand):
        return f"real({float(operand)!r})"
    numerator = 0.0 if math.isnan(operand) else math.copysign(1, operand)
    return f"real({numerator} / 0.0)"


class StatementWriter:
    """The backend of `replay` that writes C++.

    Besides those of ``xp``, it has the operation ``("expression", code, type)``, which evaluates
    C++ code without side effects.

    Attributes
    ----------
    statements : list of str
        The declarations that run for each element.
    row_statements : list of str
        The reductions that run once for each row, before its elements.
    """

    def __init__(self) -> None:
        self.statements: list[str] = []
        self.row_statements: list[str] = []
        self._variables: dict[str, Variable] = {}  # by expression, to compute each only once

    def emit(self, operation: str, *operands: Any) -> Variable:
        """Translate one instruction."""
        match operation, operands:
            case "expression", _:
                return self._declare(*operands)
            case "negate", (x,):
                return self._declare(f"-{format_operand(x)}")
            case "invert", (condition,):
                return self._declare(f"!{format_operand(condition, 'bool')}", "bool")
            case "where", (condition, if_true, if_false):
                branches = f"{format_operand(if_true)} : {format_operand(if_false)}"
                return self._declare(f"{format_operand(condition, 'bool')} ? {branches}")
            case "**", (base, int(exponent)):
                return self._declare(f"integer_power<{int(exponent)}>({format_operand(base)})")
            case (("row_sum" | "row_max"), (x,)):
                return self._declare_reduction(operation, x)
            case (("column" | "stack_columns"), _):
                raise NotImplementedError(f"the fused engine lacks xp.{operation}")
            case _, (left, right) if operation in OPERATORS and operation != "**":
                return self._emit_binary_operator(operation, left, right)
            case _:
                function = _RENAMED_FUNCTIONS.get(operation, operation)
                return self._declare(f"{function}({', '.join(map(format_operand, operands))})")

    def _emit_binary_operator(
        self, operator: str, left: Variable | float, right: Variable | float
    ) -> Variable:
        operand_type: CudaType = "real"  # so a condition counts as 0 or 1 in arithmetic
        if any(isinstance(x, Variable) and x.type == "int" for x in (left, right)):
            operand_type = "int"
        elif operator in _BITWISE_OPERATORS:
            operand_type = "bool"
        left_code = format_operand(left, operand_type)
        if operand_type == "int" and operator in ("+", "-", "*"):
            left_code = f"unsigned({left_code})"  # signed overflow is undefined
        code = f"{left_code} {operator} {format_operand(right, operand_type)}"
        return self._declare(code, "bool" if operator in _COMPARISONS else operand_type)

    def _declare(self, code: str, cuda_type: CudaType = "real") -> Variable:
        if code not in self._variables:
            variable = self._create_variable(code, cuda_type)
            self.statements.append(f"const {cuda_type} {variable.name} = {code};")
        return self._variables[code]

    def _declare_reduction(self, function: str, x: Variable | float) -> Variable:
        key = f"{function}({format_operand(x)})"
        if key not in self._variables:
            variable = self._create_variable(key, "real")
            # This pass over the row repeats all statements so far. The compiler drops unused ones.
            body = f"{' '.join(self.statements)} return {format_operand(x)};"
            call = f"{function}(width, [&](int column) {{ {body} }})"
            self.row_statements.append(f"const real {variable.name} = {call};")
        return self._variables[key]

    def _create_variable(self, key: str, cuda_type: CudaType) -> Variable:
        self._variables[key] = Variable(f"v{len(self._variables)}", cuda_type)
        return self._variables[key]
