import itertools
from collections import defaultdict

import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

from tests.support.cases import refusal
from tests.support.flex_nodes import flex
from tests.support.models import feed
from tflite2tf.errors import UnsupportedError
from tflite2tf.lowering.builder.op_specs import dtype_codes, op_spec
from tflite2tf.lowering.plain.flex_types import require_kernel_for_types
from tflite2tf.ops.flex_policy import flex_refusal


def test_the_combinations_are_those_of_tensorflows_registry():
    registered = defaultdict(list)
    for kernel in kernels.get_all_registered_kernels().kernel:
        if kernel.device_type == "CPU" and not kernel.label and flex_refusal(kernel.op) is None:
            registered[kernel.op].append({c.name: set(c.allowed_values.list.type) for c in kernel.constraint})
    assert "BatchMatMulV3" in registered
    for name, found in registered.items():
        attrs = [attr for attr in found[0] if all(kernel.get(attr) for kernel in found)]
        if len(attrs) < 2 or name.startswith(("Quantiz", "Uniform", "Requantiz")):  # their types are not TFLite's
            continue
        choices = [[dtype for dtype in dtype_codes() if op_spec(name).accepts(attr, dtype)] for attr in attrs]
        for dtypes in itertools.product(*choices):
            given = dict(zip(attrs, dtypes))
            if any(all(dtype_codes()[given[attr]] in kernel[attr] for attr in attrs) for kernel in found):
                require_kernel_for_types(name, given)
            else:
                with pytest.raises(UnsupportedError, match=name):
                    require_kernel_for_types(name, given)


def test_refused_by_name():
    types = {"T": tf.compat.v1.AttrValue(type=8), "Tout": tf.compat.v1.AttrValue(type=2)}
    case = flex("Real", feed(2, dtype="complex64"), out="float64", **types)
    assert "Real has no CPU kernel for T=complex64, Tout=float64" in refusal(case)
