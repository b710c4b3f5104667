"""The parameters of PyTorch's layers and functions, as far as blocks need them: for their defaults and their names."""

from typing import Any

from tflite2tf.backends.torch.helpers import RESERVED
from tflite2tf.codegen.definitions import Dialect, signature

_CONVOLUTION = "channels out_channels kernel_size"
_POOLS = " ".join(f"F.{kind}_pool{rank}d" for kind in ("max", "avg") for rank in (1, 2, 3))
_BY_NAMES: dict[str, dict[str, Any]] = {
    "nn.Conv1d nn.Conv2d nn.Conv3d Conv2dSame": signature(
        _CONVOLUTION, stride=1, padding=0, dilation=1, groups=1, bias=True
    ),
    "nn.ConvTranspose1d nn.ConvTranspose2d": signature(_CONVOLUTION, stride=1, padding=0, output_padding=0, bias=True),
    "nn.Linear": signature("in_features out_features", bias=True),
    "nn.Embedding": signature("num_embeddings embedding_dim"),
    "nn.LayerNorm nn.RMSNorm": signature("width"),
    "nn.GroupNorm": signature("num_groups num_channels"),
    "nn.PReLU": signature("channels"),
    "nn.LSTM nn.GRU nn.RNN ClippedLSTM": signature("input_size hidden_size", bias=True),
    "FakeQuantize": signature("", codes=(-128, 127), shape=()),
    "rounded": signature("layer", name="weight", codes=(-127, 127), axis=None),
    "torch.zeros": signature("channels width"),
    _POOLS: signature("x kernel_size", stride=None, padding=0, ceil_mode=False),
    "F.pad": signature("x padding"),
    "F.interpolate": signature("x size"),
    "F.leaky_relu": signature("x slope"),
    "{}.reshape {}.view": signature("rows length width depth"),
    "{}.unflatten": signature("dim sizes"),
    "{}.split": signature("sizes"),
    "{}.clamp": signature("min max"),
    "torch.cat torch.stack": signature("tensors", dim=0),
}
DIALECT = Dialect({name: each for names, each in _BY_NAMES.items() for name in names.split()}, RESERVED)
