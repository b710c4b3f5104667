"""Models of single Flex ops."""

import tensorflow as tf
from flatbuffers import flexbuffers

from tests.support.models import op


def flex(name, *operands, out=None, embeds=None, **attrs):
    """As the converter writes it: the node is a FlexBuffer string that is not text."""
    node = tf.compat.v1.NodeDef(op=embeds or name, device="/device:GPU:3", attr=attrs).SerializeToString()
    filler = "?" * len(node)
    before, _, after = bytes(flexbuffers.Dumps([name, filler])).rpartition(filler.encode())  # its length may be a "?"
    options = before + node + after
    return op(f"Flex{name}", *operands, custom_options=options, out=out)
