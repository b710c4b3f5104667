from tflite2tf.analyses.structure import unpacking
from tflite2tf.passes.slots import Place, Read, Slot, find_slots

__all__ = ["Place", "Read", "Slot", "find_slots", "unpacking"]
