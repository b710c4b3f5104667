"""Models of single Flex ops."""

import tensorflow as tf
from flatbuffers import flexbuffers

from tests.support.models import op


def flex(name, *operands, out=None, embeds=None, **attrs):
    """As the converter writes it: the node is a FlexBuffer string that is not text."""
    node = tf.compat.v1.NodeDef(op=embeds or name, device="/device:GPU:3", attr=attrs).SerializeToString()
    filler = "?" * len(node)
    options = bytes(flexbuffers.Dumps([name, filler])).replace(filler.encode(), node)
    return op(f"Flex{name}", *operands, custom_options=options, out=out)
