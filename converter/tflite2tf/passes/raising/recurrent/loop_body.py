"""Reads the values of a loop's body as terms."""

from tflite2tf.ir import Value
from tflite2tf.passes.raising.recurrent.loop_frame import LoopFrame
from tflite2tf.passes.raising.recurrent.term_reading import TermReader
from tflite2tf.passes.raising.recurrent.terms import State, Step, Term
from tflite2tf.passes.rewriting.declining import require
from tflite2tf.passes.rewriting.reshapes import before_copies


class BodyReader(TermReader):
    def __init__(self, frame: LoopFrame) -> None:
        super().__init__()
        self._frame = frame

    def leaf(self, value: Value) -> Term | None:
        if value.producer is None:
            require(value in self._frame.next and not self._frame.is_invariant(value))
            return State(value)
        source = before_copies(value)
        if sequence := self._frame.sequence_read_by(source):
            require(source.shape and source.shape[-1] == self.width(value))
            return Step(sequence)
        return None

    def outside(self, value: Value) -> Value:
        return self._frame.outside(value)
