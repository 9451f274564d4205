"""``chainrule info``: a description of a saved model."""

from chainrule.cli.console import print_json, print_result, print_table
from chainrule.cli.options import JsonFlag, ModelPath
from chainrule.cli.summaries import print_columns, print_out_of_fold_scores

MAX_LISTED_ITEM_COUNT = 30


def info(model_path: ModelPath, as_json: JsonFlag = False) -> None:
    """Describe a saved model: its task, networks, columns and score."""
    from chainrule.workflow.description import describe_columns, describe_model
    from chainrule.workflow.model_file import ModelFile

    model = ModelFile(model_path)
    facts = describe_model(model)
    columns = describe_columns(model.fitted)
    scores = model.training_metadata.get("out_of_fold")
    portfolio = list(model.fitted.portfolio)
    if as_json:
        print_json(facts | {"columns": columns, "out_of_fold": scores, "portfolio": portfolio})
        return
    for name, value in facts.items():
        if value is not None:
            print_result(f"{name.replace('_', ' '):15}{_format_fact(value)}")
    if columns:
        print_result("")
        print_columns(columns)
    if len(portfolio) > 1:
        print_result("")
        rows = [(row["name"], f"{row['weight']:4.0%}", row["member_count"]) for row in portfolio]
        print_table(["candidate", "weight", "networks"], rows)
    if scores:
        print_result("")
        print_out_of_fold_scores(scores)


def _format_fact(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}={item}" for name, item in value.items() if item is not None)
    if isinstance(value, list):
        text = ", ".join(map(str, value[:MAX_LISTED_ITEM_COUNT]))
        omitted_count = len(value) - MAX_LISTED_ITEM_COUNT
        return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text
    return f"{value:,}" if isinstance(value, int) else str(value)
