"""What docs/architecture.md says of the source holds."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "converter" / "tflite2tf"
SOURCES = {path.relative_to(PACKAGE).as_posix(): path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}


def module_name(file):
    return ".".join(["tflite2tf", *file.removesuffix(".py").removesuffix("__init__").strip("/").split("/")]).strip(".")


def test_each_package_has_a_row():
    table = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8").partition("## Decisions")[0]
    rows = set(re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE))
    assert rows == {file.partition("/")[0].removesuffix(".py") for file in SOURCES if file[0] != "_"} | {
        "tflite2tf_schema"
    }


def test_no_modules_import_each_other():
    """Imports inside functions and for type checking count too."""
    modules = {module_name(file): source for file, source in SOURCES.items()}
    imports = {}
    for name, source in modules.items():
        statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)]
        named = [(f"{node.module}.{alias.name}", node.module) for node in statements for alias in node.names]
        imports[name] = {inner if inner in modules else outer for inner, outer in named} - {name}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" <- ".join(error.args[1]))


def test_only_the_importer_and_the_writer_see_the_files_tables():
    seeing = {file for file, source in SOURCES.items() if re.search(r"\bfile_table\b|tflite import .*bindings", source)}
    assert [file for file in seeing if not file.startswith(("ir/", "importer/", "backends/tflite/"))] == []
