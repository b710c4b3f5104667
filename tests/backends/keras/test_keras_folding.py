"""Random bodies compute the same once they are folded, looped and cut into sections.

Stand-ins for Keras give a tensor as the number of its whole history, with every layer's settings and name.
"""

import inspect
import random
from functools import partial
from types import SimpleNamespace

import keras
import pytest

from tflite2tf.backends.keras.functions import BlockFunctions
from tflite2tf.backends.keras.signatures import SIGNATURES, dialect
from tflite2tf.codegen.definitions import REQUIRED
from tflite2tf.codegen.expressions import call, literal, unless_default
from tflite2tf.codegen.folding import alignment, fold
from tflite2tf.codegen.labels import Label
from tflite2tf.codegen.statements import Body
from tflite2tf.ir.blocks import Block, Use

SEEDS = range(36)


class RandomModel:
    """Repeats a few recipes, whose steps may be skipped, read other operands, and give results to the outside."""

    def __init__(self, seed):
        self.rng, self.body = random.Random(seed), Body()
        self.noise = self.rng.choice([0, 0, 0.03, 0.1, 0.3])
        self.factors = self.rng.choice([[1], [1], [1, 2, 4]])
        self.inputs = [self.input(name) for name in ("image", "mask", *(f"cache_{n}" for n in range(12)))]
        self.caches, self.outputs = iter(self.inputs[2:]), []
        recipes = [self.recipe(depth=1) for _ in range(2)]
        x = self.inputs[0]
        for _ in range(self.rng.randint(1, 5)):
            recipe, width = self.rng.choice(recipes), self.rng.choice([8, 16, None])
            is_tapped = self.rng.random() < 0.2
            for _ in range(self.rng.choice([1, 2, 3, 6, 12])):
                x = self.use(recipe, x, None, width or self.rng.randint(1, 99))
                self.outputs += [x] if is_tapped or self.is_odd() else []
        self.body.returns(call("keras.Model", self.inputs, [x, *self.outputs]))
        self.body.drop_unread()

    def is_odd(self):
        return self.rng.random() < self.noise

    def input(self, name):
        return self.body.assign(call("keras.Input", (4,), name=Label(name, "input")), name)

    def recipe(self, depth):
        kinds = ["conv", "conv", "add", "pad", "mask", "cache", "scale", *["inner"] * depth]
        steps = [(self.rng.choice(kinds), self.rng.randrange(9)) for _ in range(self.rng.randint(2, 6))]
        return Block(self.rng.choice(["Stage", "Head", "Range"])), [("conv", 0), *steps], depth and self.recipe(0)

    def use(self, recipe, x, parent, width):
        block, steps, inner = recipe
        use, results = Use(block, parent), [x]
        for kind, back in steps:
            if self.is_odd():
                continue
            other = self.rng.choice(results) if self.is_odd() else results[back % len(results)]
            first = len(self.body.statements)
            if kind == "inner":
                for _ in range(1 + back % 4):
                    results.append(self.use(inner, results[-1], use, width))
                continue
            results.append(self.step(kind, other if kind == "pad" else results[-1], other, width))
            self.body.place(first, use)
        return results[-1]

    def step(self, kind, x, other, width):
        if kind == "conv":
            label = Label(self.rng.choice("abc") if self.is_odd() else "", "conv2d", has_weights=True)
            strides = unless_default(strides=(1 + self.is_odd(), 1))
            return self.body.assign(
                call(call("layers.Conv2D", width * self.rng.choice(self.factors), 3, **strides, name=label), x), label
            )
        if kind == "add":
            label = Label("", "add")
            return self.body.assign(call(call("layers.Add", name=label), [other, x]), label)
        if kind == "pad":
            return self.body.assign(call("ops.pad", x, [(0, 0), (0, width - 8)]))
        if kind == "scale":
            return self.body.assign(call("ops.multiply", x, self.body.assign(call("ops.full", literal(0.5)))))
        result = self.body.assign(call("ops.where", x, next(self.caches, x) if kind == "cache" else self.inputs[1]))
        self.outputs += [result] if kind == "cache" else []
        return result


def source(seed, is_folded):
    """Both forms have the names that folding gives."""
    body = RandomModel(seed).body
    definitions, folded, _ = fold(body, dialect(operations=()))
    if not is_folded:
        definitions, folded = [], body
    model = folded.statements.pop()
    folded.returns(folded.assign(model.code, "model", keeps_name=True))
    functions, lines = BlockFunctions(definitions).texts(folded, other_lines=1)
    return "\n".join([*functions, "def build_model():", *lines])


def history(text):
    names = []

    def operation(kind, *arguments, **keywords):
        return hash(repr((kind, arguments, sorted(keywords.items()))))

    def layer(kind, *arguments, **keywords):
        names.append(keywords["name"])
        return partial(operation, kind, arguments, **{"strides": 1} | keywords)

    namespace = {
        "keras": SimpleNamespace(Input=partial(operation, "Input"), Model=lambda *ends: ends),
        "layers": SimpleNamespace(Conv2D=partial(layer, "Conv2D"), Add=partial(layer, "Add")),
        "ops": SimpleNamespace(**{name: partial(operation, name) for name in ("pad", "full", "multiply", "where")}),
    }
    exec(text, namespace)
    ends = namespace["build_model"]()
    assert len(set(names)) == len(names)
    return ends


def test_folding_changes_no_result():
    sources = [source(seed, is_folded=True) for seed in SEEDS]
    for seed, text in zip(SEEDS, sources):
        assert history(text) == history(source(seed, is_folded=False)), text
    for feature in ("    if ", "in range(", "enumerate(rows", ".append(", "def backbone", " or f", "cache[i", "*cache"):
        assert any(feature in text for text in sources), feature


def test_the_comparison_sees_a_wrong_fallback(monkeypatch):
    connect = alignment.Template._connect_reads

    def connect_wrongly(template):
        connect(template)
        for slot in template.slots:
            slot.fallback = slot.fallback and alignment.Source(alignment.INPUTS, 0)

    monkeypatch.setattr(alignment.Template, "_connect_reads", connect_wrongly)
    assert any(history(source(seed, True)) != history(source(seed, False)) for seed in SEEDS)


@pytest.mark.parametrize("name", [name for name in SIGNATURES if name.startswith("layers.")])
def test_the_listed_defaults_are_those_of_keras(name):
    parameters = inspect.signature(getattr(keras.layers, name.removeprefix("layers.")).__init__).parameters
    listed = SIGNATURES[name]
    required = [key for key, default in listed.items() if default is REQUIRED]
    assert required == list(parameters)[1 : 1 + len(required)]
    for key in listed.keys() - required:
        default = parameters[key].default
        assert set(default if isinstance(default, tuple) else [default]) == {listed[key]}, key
