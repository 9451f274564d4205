"""The result of `diagnose`."""

import textwrap
from dataclasses import dataclass
from typing import Literal

type Verdict = Literal["correct", "wrong", "cannot tell"]

LINE_WIDTH = 92


@dataclass(frozen=True)
class Mistake:
    """One mistake in the diagnosed code.

    Attributes
    ----------
    kind : str
        A stable identifier, such as ``"slope_missing"``.
    quantity : str
        The quantity that is wrong, such as ``"δ(2)"`` or ``"the cost J"``.
    layer : int or None
        The layer of the quantity, numbered as in the code's notation.
    cause : str
        What the code does.
    formula : str
        The correct equations, one on each line.
    evidence : str
        The values or shapes that show the mistake.
    """

    kind: str
    quantity: str
    layer: int | None
    cause: str
    formula: str = ""
    evidence: str = ""

    def format_text(self, label: str) -> str:
        """Return a heading that starts with ``label``, and the indented details."""
        location = "" if self.layer is None else f", layer {self.layer}"
        details = [textwrap.fill(self.cause, LINE_WIDTH)]
        if self.formula:
            details.append("Right: " + self.formula.replace("\n", "\n       "))
        if self.evidence:
            details.append(self.evidence)
        return f"{label}: {self.quantity}{location}\n" + textwrap.indent("\n".join(details), "  ")


@dataclass(frozen=True)
class Convention:
    """The convention in which the code was called and judged. None means undetermined.

    Attributes
    ----------
    functions : str
        The functions that were called, in order.
    parameters : str
        The container and shapes of the weights and biases.
    order : {"F", "C"} or None
        Column-major or row-major, if the parameters or gradients are unrolled.
    examples : {"rows", "columns", "single"}
        Where X has its examples. "single" is one example in each call.
    targets : str
        The encoding of Y.
    activation, loss, output_activation : str or None
        Names as `Network` takes them, except that a loss's own output function is named too.
    reduction : str or None
        "mean", "sum", "single" for one example's loss, or a multiple such as "2 × sum".
    penalty : str or None
        "none", or the term that λ adds to the cost, such as "λ/(2m)·ΣW²".
    """

    functions: str
    parameters: str
    order: str | None
    examples: str
    targets: str
    activation: str | None = None
    loss: str | None = None
    output_activation: str | None = None
    reduction: str | None = None
    penalty: str | None = None

    def format_text(self) -> str:
        """Return a table with one line for each aspect of the convention."""
        examples = "one in each call" if self.examples == "single" else f"in {self.examples}"
        rows = {
            "Calls": self.functions,
            "Parameters": self.parameters,
            "Examples": f"{examples}, with {self.targets}",
        }
        if self.output_activation:
            hidden = f"{self.activation} hidden layers, " if self.activation else ""
            rows["Network"] = f"{hidden}{self.output_activation} output"
        if self.reduction:
            cost = f"{self.reduction} of {self.loss}"
            rows["Cost"] = cost.replace("single of", "one example's")
        if self.penalty:
            rows["Penalty"] = self.penalty
        lines = [
            textwrap.fill(f"  {label:12}{value}", LINE_WIDTH + 2, subsequent_indent=" " * 14)
            for label, value in rows.items()
        ]
        return "\n".join(["Convention:", *lines])


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The result of `diagnose`. Print it for the explanation.

    Attributes
    ----------
    verdict : {"correct", "wrong", "cannot tell"}
    mistakes : tuple of Mistake
        In the order of the computation: the cost, each layer from the output, then the penalty.
    notes : tuple of str
        Remarks that are not mistakes.
    convention : Convention or None
        The convention that was found. None if the code could not be called.
    """

    verdict: Verdict
    mistakes: tuple[Mistake, ...] = ()
    notes: tuple[str, ...] = ()
    convention: Convention | None = None

    @property
    def ok(self) -> bool:
        """Whether the verdict is "correct"."""
        return self.verdict == "correct"

    @property
    def text(self) -> str:
        """Each mistake with its correct formula, then the notes and the convention."""
        paragraphs = [
            mistake.format_text("Also wrong" if index else "Wrong")
            for index, mistake in enumerate(self.mistakes)
        ]
        for note in self.notes:
            # Only the first line of a note is prose. The others are a table or code.
            prose, _, preformatted = note.partition("\n")
            paragraphs.append(f"{textwrap.fill(prose, LINE_WIDTH)}\n{preformatted}".rstrip())
        if self.convention:
            paragraphs.append(self.convention.format_text())
        return "\n\n".join(paragraphs)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self.text
