"""Feeds a loaded model each sample in turn."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from typing import NamedTuple

from tflite2tf.analyses.relabelling import relabelled
from tflite2tf.cards import Card, Port, Ports
from tflite2tf.comparison.accuracy import Accuracy, Tally
from tflite2tf.errors import UsageError
from tflite2tf.inputs import Data, Fitting, Sample, read_samples
from tflite2tf.inputs.ahead import in_groups, read_ahead
from tflite2tf.inputs.fitting import Fitted
from tflite2tf.ir import Array
from tflite2tf.passes.naming import unknown_name
from tflite2tf.running.answers import SHARES, SampleResult
from tflite2tf.running.reading import Reading, least_score, read_output, repeats_one_row
from tflite2tf.runtimes.session import INNER, PLAIN, Session, Tensor
from tflite2tf.showing.detections import least_detection_score, read_detections
from tflite2tf.showing.scene import Scene
from tflite2tf.text.names import legal_name
from tflite2tf.text.quoting import listed, quoted

_INNER_PORT = Port("", None)  # nothing is known of an inner tensor


class Request(NamedTuple):
    data: Data
    fitting: Fitting
    reading: Reading
    labels: tuple[str, ...] | None = None
    signatures: Sequence[str] = ()
    outputs: Sequence[str] = ()
    most_samples: int | None = None


def run_samples(session: Session, request: Request) -> tuple[list[SampleResult], list[str], Accuracy | None]:
    """Returns the results, notes on what was done, and the accuracy. Each sample starts from fresh state."""
    card = _chosen_signatures(session.card, request.signatures)
    inner: dict[str, Tensor] = {}
    if request.outputs:
        card, inner = _chosen_outputs(card, request.outputs, session.named_tensors())
    card = {key: Ports(*map(_without_state, ports)) for key, ports in card.items()}
    if request.labels is not None:
        [card] = relabelled([card], request.labels)
    inputs = {key: ports.inputs for key, ports in card.items()}
    if not request.signatures and any(inputs.values()):
        inputs = {key: ports for key, ports in inputs.items() if ports}
    results = []
    tally = Tally({} if inner else card)
    notes: dict[str, None] = {}
    samples = islice(read_samples(request.data, inputs, request.fitting), request.most_samples)
    with closing(read_ahead(in_groups(samples))) as groups:
        for sample, series in _answers(session, groups, card, inner):
            ports = card[sample.signature].outputs
            tally.add(sample, [dict(zip(series, arrays)) for arrays in zip(*series.values())])
            results.append(_result(sample, series, ports, request.reading))
            notes.update(dict.fromkeys([*sample.notes, *_notes(results[-1], sample, ports, request.reading)]))
    accuracy, accuracy_notes = tally.result()
    return results, [*notes, *accuracy_notes], accuracy


def _answers(
    session: Session, groups: Iterator[list[Sample]], card: Card, inner: Mapping[str, Tensor]
) -> Iterator[tuple[Sample, dict[str, list[Array]]]]:
    """Yields each sample, with what each of its outputs and inner tensors holds in each of its calls."""
    if session.has_state:
        groups = ([sample] for group in groups for sample in group)
    for group in groups:
        if session.has_state:
            session.reset()
        key = group[0].signature
        names = card[key].outputs
        calls = [feeds for sample in group for feeds in sample.calls]
        outputs = [name for name in names if name not in inner]
        results = iter(session.call_each(key, calls, inner.values(), way=INNER if inner else PLAIN, outputs=outputs))
        for sample in group:
            series: dict[str, list[Array]] = {name: [] for name in names}
            for result in islice(results, len(sample.calls)):
                for name, arrays in series.items():
                    arrays.append(result.tensors[inner[name]] if name in inner else result.outputs[name])
            yield sample, series


def _result(
    sample: Sample, series: Mapping[str, list[Array]], ports: Mapping[str, Port], reading: Reading
) -> SampleResult:
    outputs = {name: read_output(calls, ports[name], sample, reading) for name, calls in series.items()}
    reals = {name: output.real for name, output in outputs.items()}
    photo = sample.photo or Fitted([])
    detections = read_detections(reals, ports, photo.frame, reading.threshold)
    if detections and repeats_one_row(sample):
        detections = [each for each in detections if each.row == 0]
    if len(sample.calls) > 1:
        reals = {name: real[0] for name, real in reals.items() if real.size}
    named = [each for name, each in outputs.items() if ports[name].labels and each.labels_are != SHARES]
    rows = [output.labels[0] for output in named if output.labels]
    best_classes = [(each.label, each.number, each.score) for row in rows for each in row] if rows else None
    paths = [each.frame.path for each in sample.fitted.values() if each.frame]
    scene = Scene(photo.frame, paths, photo.black_and_white, reals, ports, detections, best_classes)
    return SampleResult(sample.title, sample.signature, len(sample.calls), outputs, detections, scene)


def _notes(result: SampleResult, sample: Sample, ports: Mapping[str, Port], reading: Reading) -> list[str]:
    notes = []
    fitted = sample.fitted.values()
    if result.detections is not None:
        least = least_detection_score(ports, reading.threshold)
        unit = ", in the photo's pixels" if any(each.frame is not None for each in fitted) else ""
        notes.append(f"Detections score {least:g} or more (see --threshold). A box is left, top, right, bottom{unit}.")
    if any(each.is_windowed for each in fitted) and any(output.labels for output in result.outputs.values()):
        notes.append("The highest scores are means over the windows, each weighted by the sound that it has.")
    for name, output in result.outputs.items():
        port = ports[name]
        notes += [f"{problem}." for problem in port.problems]
        if port.curves:
            notes.append("The scores beside the labels are calibrated, as the metadata says.")
        elif port.metadata.file("score calibration"):
            notes.append("The scores are the model's own, without the calibration that its metadata names.")
        lowest = least_score(port, reading)
        if lowest is not None and output.labels_are == "scores":
            notes.append(f"Labels score {lowest:g} or more (see --threshold).")
    return notes


def _chosen_signatures(card: Card, keys: Sequence[str]) -> Card:
    if unknown := [key for key in keys if key not in card]:
        raise unknown_name("signature", unknown[0], card)
    return {key: ports for key, ports in card.items() if key in keys or not keys}


def _chosen_outputs(card: Card, names: Sequence[str], tensors: Mapping[str, Tensor]) -> tuple[Card, dict[str, Tensor]]:
    """Returns the signatures with these names for their outputs, and the inner tensors among the names."""
    having_some = {key: ports for key, ports in card.items() if ports.outputs.keys() & set(names)}
    chosen = having_some or card
    if len(chosen) > 1 and any(set(names) - ports.outputs.keys() for ports in card.values()):
        raise UsageError(f"--outputs needs one of the signatures {listed(card)}; choose it with --signature")
    inner = {
        name: _inner_tensor(name, tensors, ports)
        for ports in chosen.values()
        for name in names
        if name not in ports.outputs
    }
    return {
        key: Ports(inputs, {name: outputs.get(name, _INNER_PORT) for name in names})
        for key, (inputs, outputs) in chosen.items()
    }, inner


def _inner_tensor(name: str, tensors: Mapping[str, Tensor], ports: Ports) -> Tensor:
    for spelling in (name, legal_name(name), legal_name(name).replace("/", "_")):
        if spelling in tensors:
            return tensors[spelling]
    if name.startswith("%"):
        raise UsageError(f"an export has no tensor numbers; run the .tflite for {quoted(name)}, or give a name")
    raise unknown_name("tensor", name, [*ports.outputs, *tensors])


def _without_state(ports: dict[str, Port]) -> dict[str, Port]:
    return {name: port for name, port in ports.items() if port.role != "state"}
