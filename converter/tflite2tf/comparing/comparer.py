"""One comparison, from the two files to the result."""

from collections.abc import Sequence
from typing import NamedTuple

from tflite2tf.analyses.model_card import with_labels
from tflite2tf.analyses.relabelling import relabelled
from tflite2tf.cards import Port
from tflite2tf.comparing.ends import pair_signatures
from tflite2tf.comparing.feeding import Round, UserData
from tflite2tf.comparing.layer_errors import LayerErrors
from tflite2tf.comparing.noise import Noise
from tflite2tf.comparing.opening import Subject, as_exports, open_sides, settings_for
from tflite2tf.comparing.output_errors import OutputErrors
from tflite2tf.comparing.pairs import Pairs
from tflite2tf.comparing.results import ComparedModel, ComparisonResult, InputPair, Unpaired, counted
from tflite2tf.comparing.sides import Side
from tflite2tf.comparing.weights import compare_export_weights, compare_file_weights
from tflite2tf.comparison.accuracy import Tally
from tflite2tf.errors import UnsupportedError, UsageError
from tflite2tf.exports import session_class_of
from tflite2tf.inputs import Data, Fitting
from tflite2tf.passes.naming import unknown_name
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.export_session import Setting
from tflite2tf.runtimes.session import Named
from tflite2tf.runtimes.worker import RuntimeFailure

_MOST_FAILURES = 3  # in a row, of a signature that has never run
_TWO_FORMATS = "Exports of two formats share no weights or layers; compare each with its .tflite."
_NO_LAYERS = (
    "No layers were paired. An export's are paired with those of the .tflite that it was made from, or by name with"
    " those of another export of its format; a trained SavedModel hides them. Two .tflite files always show theirs."
)


class Request(NamedTuple):
    data: Data | None = None
    fitting: Fitting = Fitting()
    seed: int = 0
    signatures: Sequence[str] = ()
    labels: tuple[str, ...] | None = None


def compare_models(a: Subject, b: Subject, request: Request) -> ComparisonResult:
    """Raises RuntimeFailure if an export cannot be loaded, and RuntimeUnavailable if its runtime cannot."""
    seed = request.seed if request.data is None else None
    result = ComparisonResult(ComparedModel(a.label, ""), ComparedModel(b.label, ""), seed)
    with settings_for(a, b) as settings:
        exports = [] if a.model and b.model else _comparable_exports(a, b, settings, result)
        if exports:  # first, since it needs the process in which a session will live
            compare_export_weights(exports, settings[a.model is not None], result)
        sides = open_sides((a, b), settings, exports)
        signatures = _paired_signatures(sides[0], sides[1], request.signatures, result)
        _share_labels(sides, signatures, request.labels)
        _Measuring(sides, signatures, request, result).run()
        if a.model is not None and b.model is not None:
            compare_file_weights(signatures, result)
    return result


def _comparable_exports(a: Subject, b: Subject, settings: list[Setting], result: ComparisonResult) -> list[ExportFile]:
    """Returns both as exports of one format; or none, with the reason among the notes."""
    try:
        exports = as_exports(a, b, settings)
    except (UsageError, UnsupportedError) as error:
        result.notes.append(f"Only the outputs are compared, as the .tflite does not convert like the export: {error}")
        return []
    if len(set(map(session_class_of, exports))) > 1:
        result.notes.append(_TWO_FORMATS)
        return []
    return exports


def _paired_signatures(a: Side, b: Side, chosen: Sequence[str], result: ComparisonResult) -> list[Pairs]:
    if unknown := [key for key in chosen if key not in a.card and key not in b.card]:
        raise unknown_name("signature", unknown[0], a.card | b.card)
    cards = [{key: side.card[key] for key in side.card if key in chosen} or side.card for side in (a, b)]
    keys = pair_signatures(*cards)
    for model, card, paired in zip("AB", cards, (list(keys), list(keys.values()))):
        result.unpaired += [Unpaired("signature", model, key) for key in card if key not in paired]
    signatures = [Pairs(a, b, *pair) for pair in keys.items()]
    for pairs in signatures:
        result.inputs += [InputPair(pairs.keys[0], *pair) for pair in pairs.inputs]
        result.unpaired += pairs.unpaired_ends()
    return signatures


def _share_labels(sides: Sequence[Side], signatures: Sequence[Pairs], labels: tuple[str, ...] | None) -> None:
    """Gives an output without labels those of its partner. The user's go to each output that they fit."""
    if labels is not None:
        for side, card in zip(sides, relabelled([side.card for side in sides], labels)):
            side.card = card
    for pairs in signatures:
        ours, theirs = (side.card[key].outputs for side, key in zip(sides, pairs.keys))
        for pair in pairs.outputs:
            ours[pair.a] = _labelled_like(ours[pair.a], theirs[pair.b])
            theirs[pair.b] = _labelled_like(theirs[pair.b], ours[pair.a])


def _labelled_like(port: Port, partner: Port) -> Port:
    return port if port.labels or not partner.labels else with_labels(port, partner.labels) or port


class _Signature:
    """What has been measured of one signature."""

    def __init__(self, pairs: Pairs) -> None:
        ours, theirs = (side.card[key].outputs for side, key in zip(pairs.sides, pairs.keys))
        self.outputs = [OutputErrors(pair, ours[pair.a], theirs[pair.b], len(ours) == 1) for pair in pairs.outputs]
        self.layers: LayerErrors | None = None  # until both models have run
        self.failures: list[str] = []


class _Measuring:
    def __init__(
        self, sides: Sequence[Side], signatures: Sequence[Pairs], request: Request, result: ComparisonResult
    ) -> None:
        self._sides = sides
        self._result = result
        self._signatures = {pairs: _Signature(pairs) for pairs in signatures}
        if not all(pairs.share_inputs for pairs in signatures):
            result.notes.append("What has no input in common was not run.")
        signatures = [pairs for pairs in signatures if pairs.share_inputs]
        self._tallies = [Tally(side.card) for side in sides]
        self._source: Noise | UserData = Noise(signatures, request.seed)
        if request.data is not None and signatures:
            self._source = UserData(signatures, request.data, request.fitting)

    def run(self) -> None:
        for each in self._source.rounds():
            found = self._signatures[each.pairs]
            if found.layers is None and len(found.failures) >= _MOST_FAILURES:
                if len(self._signatures) == 1:
                    break
                continue
            self._measure(each, found)
        self._result.notes += self._source.notes
        for pairs, found in self._signatures.items():
            self._report(pairs, found)
        self._report_models()

    def _measure(self, each: Round, found: _Signature) -> None:
        series: list[list[Named]] = [[], []]
        for side in self._sides:
            side.reset()
        has_state = any(side.session.has_state for side in self._sides)
        for position, call in enumerate(each.calls):
            for model, side, key, feeds, given in zip("AB", self._sides, each.pairs.keys, call.feeds, series):
                try:
                    given.append(side.outputs(key, feeds))
                except RuntimeFailure as failure:
                    side.session.reset()
                    title = each.samples[0].title if each.samples else ""
                    found.failures.append(f"{model} fails on {title or 'its inputs'}: {failure}")
                    return
            a, b = series[0][-1], series[1][-1]
            for output in found.outputs:
                if output.pair.a in a and output.pair.b in b:  # LiteRT does not hand out every kind of tensor
                    output.add(a[output.pair.a], b[output.pair.b], call.rows)
            if found.layers and (position == 0 or not has_state):
                found.layers.start_sample()
            found.layers = found.layers or LayerErrors(each.pairs)
            found.layers.add(call)
            self._result.calls += 1
        self._result.samples += 1
        for tally, sample, given in zip(self._tallies, each.samples, series):
            tally.add(sample, given)

    def _report(self, pairs: Pairs, found: _Signature) -> None:
        result = self._result
        result.outputs += [output.result(pairs.keys[0]) for output in found.outputs]
        notes = [note for output in found.outputs for note in output.notes()]
        if found.failures and found.layers:
            notes.append(f"Left out {counted(len(found.failures), 'sample')}. First, {found.failures[0]}")
        elif found.failures:
            notes.append(found.failures[0])
        layers = found.layers.results() if found.layers else {}
        result.layers += layers.values()
        if layers:
            result.unpaired += pairs.unpaired_layers([pair.match for pair in layers])
        elif all(side.is_file for side in self._sides):
            result.unpaired += pairs.unpaired_layers(pairs.matches)
        elif found.layers and not found.layers.notes and _TWO_FORMATS not in result.notes:
            notes.append(_NO_LAYERS)
        if found.layers:
            notes += found.layers.notes + found.layers.sampling_notes
        result.notes += [note for note in dict.fromkeys(notes) if note not in result.notes]

    def _report_models(self) -> None:
        result = self._result
        models = []
        notes: list[str] = []
        for side, tally in zip(self._sides, self._tallies):
            accuracy, own_notes = tally.result()
            models.append(ComparedModel(side.label, side.session.runtime if result.calls else "", accuracy))
            notes += own_notes
        result.a, result.b = models
        result.notes += dict.fromkeys(notes)
