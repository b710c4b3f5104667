import ctypes

import numpy as np
import pytest

from tests.support.codes import Draw
from tests.support.models import build, op
from tests.support.runtimes import all_nodes
from tflite2tf import to_graph_def
from tflite2tf.lowering.quantized.tables import libm


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "tanh", "erfc"])
def test_without_a_c_library(name, monkeypatch):
    x, native = np.linspace(0.1, 4, 50, dtype=np.float32), libm(name)
    monkeypatch.setattr(ctypes, "CDLL", None)
    np.testing.assert_array_max_ulp(libm.__wrapped__(name)(x), native(x), 3)


def test_a_table_is_stored_once():
    x = Draw("int16").feed(3, low=0)
    nodes = all_nodes(to_graph_def(build(op("SQRT", op("SQRT", x))).data))
    assert sum(node.ByteSize() > 2**16 for node in nodes) == 1
