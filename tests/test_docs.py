"""The manual's commands and code run, and what it lists is what there is."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tflite2tf
from examples.make_model import make_model, make_photos
from scripts import generate_operator_table
from tests.support.torch_runtime import USER
from tflite2tf.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(scope="module")
def examples():
    return {"example.tflite": make_model(), "example_int8.tflite": make_model(int8=True)}


@pytest.fixture
def follow(examples, tmp_path, monkeypatch):
    """Runs a page beside the example models. Gives its variables, and under "printed" what its PyTorch code prints."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name, data in examples.items():
        Path(name).write_bytes(data)
    make_photos(Path("example_photos"))

    def run(page, execute=exec):
        blocks, variables = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL), {}
        assert blocks
        for language, block in blocks:
            if "KERAS_BACKEND" in block:  # Keras keeps the back end that it was imported with
                variables["printed"] = subprocess.check_output([sys.executable, "-c", block], text=True)
            elif language == "python":
                execute(block, variables)
            for command in re.findall(r"(?:^|&& )tflite2tf (.*)", block, re.MULTILINE):
                assert main(shlex.split(command, comments=True)) == 0, command
        return variables

    return run


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/recipes.md",
        "docs/api.md",
        "docs/onnx.md",
        "docs/compare.md",
        "docs/metadata.md",
        "docs/quantize.md",
    ],
)
def test_the_commands_and_code_run(page, follow):
    follow(page)


def test_the_keras_recipes_do_what_they_say(follow):
    made = follow("docs/keras.md")
    untouched, losses = made["build_model"](), made["history"].history["loss"]
    assert losses[-1] < losses[0] / 2
    np.testing.assert_equal(made["original"].get_weights(), untouched.get_weights())
    assert made["heat_map"].shape == (8, 8) and np.ptp(made["heat_map"]) > 0
    assert made["changed"].get_layer("stem").activation.__name__ == "gelu"
    np.testing.assert_equal(made["changed"].get_weights(), untouched.get_weights())
    first, *_, last = map(float, made["printed"].split())
    assert last < first / 2


def test_a_module_that_is_tuned_in_pytorch_goes_back(follow):
    follow("docs/torch.md", lambda block, _: USER.call("execute", block, Path.cwd()))
    photos = np.load("photos.npy")
    before, after = (
        tflite2tf.run(model, photos).outputs["scores"].reshape(16, 4).argmax(1) == np.arange(16) % 2
        for model in ("example_int8.tflite", "tuned.tflite")
    )
    assert after.all() and not before.all()


def test_tuned_models_go_back_into_tflite_files(follow):
    images = follow("docs/update.md")["images"]
    before, after = (
        tflite2tf.run(model, images).outputs["scores"].reshape(16, 4)[np.arange(16), np.arange(16) % 4].mean()
        for model in ("example_int8.tflite", "tuned.tflite")
    )
    assert after > before + 5  # steps, of the right class's score
    [scores] = tflite2tf.run("new_int8.tflite", images[:1]).outputs.values()
    assert (scores.dtype, scores.shape) == ("int8", (1, 2))


def test_the_support_table_is_current(monkeypatch):
    rows = [row for row in generate_operator_table.supported_operators() if not row["custom"]]
    page = generate_operator_table.PAGE.read_text()
    monkeypatch.setattr(generate_operator_table, "supported_operators", lambda: rows)  # other tests register custom ops
    assert page.startswith(generate_operator_table.page())


@pytest.mark.parametrize(
    "command", ["convert", "validate", "run", "retrain", "update", "quantize", "compare", "inspect", "ops"]
)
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


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_sections_find_them(page):
    links = re.findall(r"\]\(([\w./-]*)#([\w-]+)\)", page.read_text())
    assert [link for link in links if link[1] not in anchors(page.parent / (link[0] or page.name))] == []
