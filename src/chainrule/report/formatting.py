"""Numbers and scores as display text, for the report and the command line."""

import math
from typing import NamedTuple, SupportsFloat

# Magnitudes outside this range have too many zeros to read without an exponent.
MIN_POSITIONAL = 1e-6
MAX_POSITIONAL = 1e15


class ScoreDescription(NamedTuple):
    """The display name of a score, and one sentence that explains it."""

    name: str
    explanation: str


SCORE_DESCRIPTIONS = {
    "accuracy": ScoreDescription("accuracy", "The fraction of rows given the correct class."),
    "log_loss": ScoreDescription("log-loss", "The error of the probabilities. Lower is better."),
    "auc": ScoreDescription("ROC AUC", "How well the rows are ranked. 1 is perfect."),
    "average_precision": ScoreDescription(
        "average precision", "How well the rarer class is found. 1 is perfect."
    ),
    "rmse": ScoreDescription("RMSE", "The typical error; large errors count more."),
    "mae": ScoreDescription("MAE", "The mean absolute error."),
    "r2": ScoreDescription("R²", "The fraction of the variance explained."),
    "deviance": ScoreDescription("deviance", "The error that training minimizes. Lower is better."),
}


def format_score(name: str, value: float | None) -> str:
    """Format the score `name`, a key of `SCORE_DESCRIPTIONS`."""
    if value is None or math.isnan(value):
        return "undefined"
    if name == "accuracy":
        return f"{value:.1%}"
    if name in ("rmse", "mae", "deviance"):
        return format_number(value, significant_digits=4)
    return f"{value:.3f}"


def format_number(value: SupportsFloat, significant_digits: int = 3) -> str:
    """Format a number with thousands separators and every digit of its integer part."""
    number = float(value)
    if MIN_POSITIONAL <= abs(number) < MAX_POSITIONAL:
        integer_digits = math.floor(math.log10(abs(number))) + 1
        text = f"{number:,.{max(significant_digits - integer_digits, 0)}f}"
    else:
        text = f"{number:.{significant_digits}g}"
    return text.replace("-", "−")


def format_percent(value: SupportsFloat) -> str:
    """Format a fraction as a percentage, which is 0% or 100% only if it is exactly that."""
    fraction = float(value)
    if math.isnan(fraction):
        return "–"
    if fraction in (0, 1):
        return f"{fraction:.0%}"
    if fraction < 0.0005:
        return "<0.1%"
    if fraction >= 0.9995:
        return ">99.9%"
    return f"{fraction:.1%}"


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Format a count with its noun: "1 row", "1,200 rows"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"
