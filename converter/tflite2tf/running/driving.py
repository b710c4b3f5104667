"""Feeds a loaded model each sample in turn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tflite2tf.analyses.model_card import with_labels
from tflite2tf.cards import Card, Port, Ports
from tflite2tf.errors import UsageError
from tflite2tf.inputs import Data, Fitting, Sample, read_samples
from tflite2tf.ir import Array, DType
from tflite2tf.passes.naming import unknown_name
from tflite2tf.running.reading import Reading, least_score, read_detections, read_output, threshold_of
from tflite2tf.running.results import SampleResult
from tflite2tf.runtimes.candidate import Named
from tflite2tf.runtimes.session import Session
from tflite2tf.text.names import legal_name
from tflite2tf.text.quoting import listed, quoted


class Request(NamedTuple):
    data: Data
    fitting: Fitting
    reading: Reading
    labels: tuple[str, ...] | None = None
    signatures: Sequence[str] = ()
    outputs: Sequence[str] = ()


def run_samples(session: Session, request: Request) -> tuple[list[SampleResult], list[str]]:
    """The results, and notes on what was done. Each sample starts from fresh state."""
    card = _chosen(session, request)
    if request.labels is not None:
        card = _relabelled(card, request.labels)
    inputs = {key: {n: p for n, p in ports.inputs.items() if p.role != "state"} for key, ports in card.items()}
    inputs = {key: ports for key, ports in inputs.items() if ports or request.signatures} or inputs
    results, notes = [], {}
    for sample in read_samples(request.data, inputs, request.fitting):
        ports = card[sample.signature]
        series = _series(session, sample, ports)
        outputs = {n: read_output(calls, ports.outputs[n], sample, request.reading) for n, calls in series.items()}
        detections = read_detections(outputs, ports.outputs, sample, request.reading)
        results.append(SampleResult(sample.title, sample.signature, len(sample.calls), outputs, detections))
        notes.update(dict.fromkeys([*sample.notes, *_notes(results[-1], sample, ports, request.reading)]))
    return results, list(notes)


def _notes(result: SampleResult, sample: Sample, ports: Ports, reading: Reading) -> list[str]:
    notes = []
    if result.detections is not None:
        least = threshold_of(next(port for port in ports.outputs.values() if port.role == "scores"), reading)
        unit = ", in the photo's pixels" * any(fitted.frame is not None for fitted in sample.fitted.values())
        notes.append(f"Detections score {least:g} or more (see --threshold). A box is left, top, right, bottom{unit}.")
    if any(each.is_windowed for each in sample.fitted.values()) and any(o.labels for o in result.outputs.values()):
        notes.append("The highest scores are means over the windows, each weighted by the sound that it has.")
    for port, output in ((ports.outputs[name], output) for name, output in result.outputs.items()):
        notes += [f"{problem}." for problem in port.problems]
        if port.curves:
            notes.append("The scores beside the labels are calibrated, as the metadata says.")
        elif port.metadata.file("score calibration"):
            notes.append("The scores are the model's own, without the calibration that its metadata names.")
        lowest = least_score(port, reading)
        if lowest is not None and output.labels_are == "scores":
            notes.append(f"Labels score {lowest:g} or more (see --threshold).")
    return notes


def _chosen(session: Session, request: Request) -> Card:
    for key in request.signatures:
        if key not in session.card:
            raise unknown_name("signature", key, session.card)
    card = {key: ports for key, ports in session.card.items() if key in request.signatures or not request.signatures}
    if not request.outputs:
        return card
    inner = session.inner_tensors()
    named = {key: ports for key, ports in card.items() if ports.outputs.keys() & set(request.outputs)}
    if len(named or card) > 1 and any(set(request.outputs) - ports.outputs.keys() for ports in card.values()):
        raise UsageError(f"--outputs needs one of the signatures {listed(card)}; choose it with --signature")

    def port(name: str, outputs: dict[str, Port]) -> Port:
        spellings = (name, legal_name(name), legal_name(name).replace("/", "_"))
        tensor = next((inner[spelling] for spelling in spellings if spelling in inner), None)
        if name in outputs or tensor:
            return outputs.get(name, Port("", None, tensor or ""))
        if name.startswith("%"):
            raise UsageError(f"an export has no tensor numbers; run the .tflite for {quoted(name)}, or give a name")
        raise unknown_name("tensor", name, [*outputs, *inner])

    return {
        key: Ports(inputs, {name: port(name, outputs) for name in request.outputs} | _state_among(outputs))
        for key, (inputs, outputs) in (named or card).items()
    }


def _state_among(ports: dict[str, Port]) -> dict[str, Port]:
    return {name: port for name, port in ports.items() if port.role == "state"}


def _relabelled(card: Card, labels: tuple[str, ...]) -> Card:
    def labelled(port: Port) -> Port:
        holds_classes = port.dtype.startswith(("int", "uint")) and not port.codes and not port.role
        port = port._replace(problems=())
        return with_labels(port, labels) or port._replace(labels=labels if holds_classes else ())

    card = {key: Ports(ins, {name: labelled(port) for name, port in outs.items()}) for key, (ins, outs) in card.items()}
    outputs = {name: port for ports in card.values() for name, port in ports.outputs.items()}
    if not any(port.labels for port in outputs.values()):
        counts = {
            port.class_count or port.shape[-1]
            for port in outputs.values()
            if port.shape and port.role in ("", "classes")
        }
        sizes = " or ".join(map(str, sorted(filter(None, counts)))) or "no"
        raise UsageError(f"--labels has {len(labels)} lines, but the outputs have {sizes} classes")
    return card


def _series(session: Session, sample: Sample, ports: Ports) -> dict[str, list[Array]]:
    """Each output in each call. State that the caller carries goes from one call to the next, and is no result."""
    key, carried = sample.signature, _state_among(ports.inputs)
    given = session.start(key)
    state = {
        name: given[name] if name in given else _first_state(name, port, ports, sample.calls[0])
        for name, port in carried.items()
    }
    series: dict[str, list[Array]] = {name: [] for name, port in ports.outputs.items() if port.role != "state"}
    for call in sample.calls:
        feeds = {ports.inputs[name].tensor: data for name, data in (call | state).items()}
        results = dict(zip(ports.outputs, session.call(key, feeds, [port.tensor for port in ports.outputs.values()])))
        state = {name: results.get(name, before) for name, before in state.items()}
        for name, calls in series.items():
            calls.append(results[name])
    return series


def _first_state(name: str, port: Port, ports: Ports, call: Named) -> Array:
    """Each row of a free batch starts from a copy of its own."""
    if port.initial is None:
        raise UsageError(f"the export does not record what {quoted(name)} starts from; convert with --state reset")
    rows = next(
        (len(call[n]) for n, other in ports.inputs.items() if n in call and (other.shape or (0,))[0] is None), 1
    )
    shape = [rows if size is None else size for size in port.shape or ()]
    return np.resize(np.array(port.initial, DType(port.dtype).numpy), shape)
