"""The examples in the documentation run, and its links and reference are complete."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import chainrule

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
RELEASED_COMMIT = "33cc55e"


def get_page_id(page):
    return str(page.relative_to(ROOT))


def run_commands(block):
    """Run each line of a shell block that calls chainrule. Return how many there were."""
    commands = re.findall(r"^chainrule (.*)", block.replace("\\\n", " "), re.MULTILINE)
    for command in commands:
        arguments = [word for word in shlex.split(command, comments=True) if word != "--open"]
        result = subprocess.run(
            [sys.executable, "-m", "chainrule", *arguments], capture_output=True, text=True
        )
        assert result.returncode == 0, f"chainrule {command}\n{result.stdout}{result.stderr}"
    return len(commands)


def run_examples(text, page_name, languages):
    """Run the code blocks of a page in order, in one namespace. Return how many ran."""
    namespace = {"__name__": "__main__"}
    example_count = 0
    for language, block in CODE_BLOCK.findall(text):
        if language == "python" and language in languages:
            exec(compile(block, page_name, "exec"), namespace)
            example_count += 1
        elif language == "sh" and language in languages:
            example_count += run_commands(block)
    return example_count


def has_examples(page):
    blocks = CODE_BLOCK.findall(page.read_text("utf-8"))
    return any(
        language == "python" or (language == "sh" and re.search("^chainrule ", block, re.MULTILINE))
        for language, block in blocks
    )


def run_git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, encoding="utf-8")


def list_released_pages():
    """Return the released pages that have Python examples; none outside a full git clone."""
    matches = run_git("grep", "--files-with-matches", "^```python", RELEASED_COMMIT, "--", "*.md")
    return matches.stdout.split()


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=get_page_id)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_examples(page.read_text("utf-8"), page.name, {"python", "sh"}) > 0


@pytest.mark.parametrize("released_page", list_released_pages())
def test_released_examples_still_run(released_page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_examples(run_git("show", released_page).stdout, released_page, {"python"}) > 0


def list_anchors(page):
    text = CODE_BLOCK.sub("", page.read_text("utf-8"))
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_links_resolve(page):
    text = CODE_BLOCK.sub("", page.read_text("utf-8"))
    broken_links = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text):
        file_name, _, anchor = link.partition("#")
        target = page.parent / file_name if file_name else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(link)
    assert broken_links == []


@pytest.mark.parametrize("public_name", chainrule.__all__)
def test_public_name_is_documented(public_name):
    assert getattr(chainrule, public_name).__doc__
    assert f"`{public_name}`" in (ROOT / "docs/reference.md").read_text("utf-8")


@pytest.mark.parametrize("module_name", ["activations", "losses", "optimizers", "schedules"])
def test_public_module_can_be_the_first_name_used(module_name):
    module = f"chainrule.{module_name}"
    code = f"import chainrule; print({module}.__name__); import {module}"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == module
