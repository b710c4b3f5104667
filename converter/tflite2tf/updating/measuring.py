"""What a file answers to samples, on the kernels that an app gets, and how far two such answers are apart."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from tflite2tf.analyses.choices import names_before_choices
from tflite2tf.analyses.neighbours import upstream
from tflite2tf.backends.tflite.app_session import AppSession
from tflite2tf.backends.tflite.writer import TfliteWriter
from tflite2tf.comparison.distances import Distance, distance, reals_of
from tflite2tf.containers import ModelFile, open_source
from tflite2tf.inputs import Sample
from tflite2tf.ir import Array, Model, Signature, Value
from tflite2tf.ops import traits_of
from tflite2tf.planning import typed_model
from tflite2tf.quantization.ranges import real_range
from tflite2tf.runtimes.session import INNER
from tflite2tf.runtimes.worker import LITERT, started


class Answers:
    """Real numbers for each call, by the names of a signature's outputs and of inner tensors."""

    def __init__(self) -> None:
        self.arrays = defaultdict[str, list[Array]](list)
        self.steps: dict[str, float] = {}  # between the codes that the numbers were rounded to, or 0

    def add(self, name: str, value: Value, array: Array) -> None:
        self.arrays[name].append(reals_of(value, array))
        node = value.producer
        codes = node.input(0) if node is not None and node.op == "DEQUANTIZE" else value
        self.steps[name] = real_range(codes)[2]

    def distance_from(self, wanted: "Answers", name: str) -> Distance:
        """Returns the mean over the calls. Its size is that of the wanted numbers."""
        by_call = [distance(Value(), *pair) for pair in zip(self.arrays[name], wanted.arrays[name], strict=True)]
        error, size, _ = np.mean(by_call, axis=0).tolist()
        return Distance(error, size, self.steps[name])


def answers_of(file: ModelFile, samples: Sequence[Sample], inner: Iterable[str] = ()) -> Answers:
    """Runs the samples, which are of one signature. Raises RuntimeFailure if LiteRT cannot.

    An `inner` tensor that the file lacks is left out.
    """
    model = typed_model(file)
    signature = model.signatures[samples[0].signature]
    by_name = {value.name: value for value in signature.graph.values()}
    tapped = {name: by_name[name] for name in inner if name in by_name and name not in signature.outputs}
    fed_by = {value: name for name, value in signature.inputs.items()}
    indices = [value.tensor_index for value in tapped.values() if value not in fed_by]
    session = AppSession("update", file, model)
    answers = Answers()
    with started(LITERT):
        for sample in samples:
            if session.has_state:
                session.reset()
            for feeds in sample.calls:
                for name, array in session.call(signature.key, feeds).outputs.items():
                    answers.add(name, signature.outputs[name], array)
                tensors = session.call(signature.key, feeds, indices, way=INNER).tensors if indices else {}
                for name, value in tapped.items():
                    answers.add(name, value, feeds[fed_by[value]] if value in fed_by else tensors[value.tensor_index])
    return answers


def judged_tensors(signature: Signature) -> list[str]:
    """Returns the outputs; but for boxes or a class that the model picks, the tensors that it picks from.

    The least rounding tips a choice. One that comes before further layers is no excuse for those.
    """
    graph = signature.graph
    names = names_before_choices(graph)
    needed = upstream(value for value in graph.values() if value.name in names)
    if names and not any(traits_of(node).product for node in set(graph.nodes) - set(needed)):
        keys = {value.name: name for name, value in signature.outputs.items()}
        return [keys.get(name, name) for name in names]
    return list(signature.outputs)


def in_reals(sample: Sample, inputs: Mapping[str, Value]) -> Sample:
    """Returns the sample for the float form of a model with these inputs."""
    calls = [{name: reals_of(inputs[name], array) for name, array in feeds.items()} for feeds in sample.calls]
    return sample._replace(calls=calls)


def written(model: Model, path: Path) -> ModelFile:
    TfliteWriter(model, drops_unused_codes=True).write(path)
    return open_source(path)
