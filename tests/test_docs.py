"""The manual's commands and code run, and what it lists is what there is."""

import re
import shlex
from pathlib import Path

import pytest

import tflite2tf
from examples.make_model import make_model
from scripts import generate_operator_table
from tflite2tf.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(scope="module")
def examples():
    return {"example.tflite": make_model(), "example_int8.tflite": make_model(int8=True)}


@pytest.mark.parametrize("page", ["README.md", "docs/recipes.md", "docs/api.md", "docs/onnx.md"])
def test_the_commands_and_code_run(page, examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, data in examples.items():
        Path(name).write_bytes(data)
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    for language, block in blocks:
        if language == "python":
            exec(block, {})
        for command in re.findall(r"(?:^|&& )tflite2tf (.*)", block, re.MULTILINE):
            assert main(shlex.split(command)) == 0, command


def test_the_support_table_is_current(monkeypatch):
    rows = [row for row in generate_operator_table.supported_operators() if not row["custom"]]
    page = generate_operator_table.PAGE.read_text()
    monkeypatch.setattr(generate_operator_table, "supported_operators", lambda: rows)  # other tests register custom ops
    assert page.startswith(generate_operator_table.page())


@pytest.mark.parametrize("command", ["convert", "validate", "run", "inspect", "ops"])
def test_every_flag_is_documented(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    flags = set(re.findall(r"--[a-z-]+[a-z]", capsys.readouterr().out)) - {"--help"}
    assert {flag for flag in flags if flag not in (ROOT / "docs/cli.md").read_text()} == set()


def test_every_public_name_is_documented():
    names = {*tflite2tf.__all__, *tflite2tf.ir.__all__, *tflite2tf.passes.__all__}
    assert {name for name in names if not re.search(rf"[`.]{name}\b", (ROOT / "docs/api.md").read_text())} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([\w./-]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
