"""What a user does with a PyTorch export. It runs in a child process, which `USER` in `torch_runtime` starts."""

import os
import runpy
import sys
from collections import Counter

import torch
from safetensors.torch import save_file

sys.modules["tflite2tf.backends"] = sys.modules["keras"] = None  # an export needs neither
torch.set_num_threads(1)
_variables = {}


def _build(source, **arguments):
    return runpy.run_path(str(source))["build_model"](**arguments)


def _arrays(results):
    results = [results] if isinstance(results, torch.Tensor) else results
    return [(y.float() if y.dtype == torch.float16 else y).detach().numpy() for y in results]


def _inputs(model, feeds):
    state = model.initial_state(len(feeds[0])) if hasattr(model, "initial_state") else []
    return (*map(torch.tensor, feeds), *state)


def execute(code, folder):
    """Runs a block of the manual in this folder, with the variables of those before it."""
    os.chdir(folder)
    sys.path.insert(0, str(folder))
    torch.manual_seed(0)
    try:
        exec(code, _variables)
    finally:
        os.chdir(sys.prefix)
        sys.path.pop(0)


def call(source, feeds, arguments={}):  # noqa: B006
    model = _build(source, **arguments)
    return _arrays(model(*_inputs(model, feeds)))


def through_each_tool(source, feeds):
    """Returns the outputs by the way that they were computed."""
    model = _build(source)
    inputs = _inputs(model, feeds)
    torch.compiler.reset()
    results = {
        "eager": model(*inputs),
        "fx": torch.fx.symbolic_trace(model)(*inputs),
        "export": torch.export.export(model, inputs).module()(*inputs),
        "compile": torch.compile(model, fullgraph=True, backend="eager")(*inputs),
    }
    return {way: _arrays(outputs) for way, outputs in results.items()}


def in_half(source, feeds):
    """Returns the outputs, and their types."""
    model = _build(source).half()
    outputs = model(*(x.half() if x.is_floating_point() else x for x in _inputs(model, feeds)))
    return _arrays(outputs), {str(y.dtype) for y in ([outputs] if isinstance(outputs, torch.Tensor) else outputs)}


def devices_after_moving(source, feeds):
    """Returns the devices of all tensors that a call touches, once the model is on the "meta" device."""
    model = _build(source).to("meta")
    inputs = [x.to("meta") for x in _inputs(model, feeds)]
    devices = set()

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            result = function(*arguments, **(keywords or {}))
            devices.update(x.device.type for x in (*arguments, result) if isinstance(x, torch.Tensor))
            return result

    with Watch():
        model(*inputs)
    return devices


def contents(source):
    """Returns how many modules it has of each class, its parameters' shapes, and its buffers' names."""
    model = _build(source)
    assert not model.training
    classes = Counter(type(module).__name__ for module in model.modules())
    shapes = {name: tuple(parameter.shape) for name, parameter in model.named_parameters()}
    return classes, shapes, [name for name, _ in model.named_buffers()]


def tune(source, feeds, destination, way="state_dict", arguments={}):  # noqa: B006
    """Trains the first output's first feature upward, saves the model in some way, and returns what it then gives."""
    model = _build(source, **arguments)
    inputs = _inputs(model, feeds)
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(3):
        outputs = model(*inputs)
        optimizer.zero_grad()
        (outputs if isinstance(outputs, torch.Tensor) else outputs[0])[..., 0].sum().neg().backward()
        optimizer.step()
    state = model.state_dict()
    saved = {
        "state_dict": lambda: state,
        "checkpoint": lambda: {"epoch": 3, "model": state, "optimizer": optimizer.state_dict()},
        "compiled": lambda: torch.compile(model, backend="eager").state_dict(),
        "parameters": lambda: {f"module.{name}": value for name, value in model.named_parameters()},
        "bfloat16": lambda: model.bfloat16().state_dict(),
    }[way]()
    if str(destination).endswith(".safetensors"):
        save_file(saved, destination)
    else:
        torch.save(saved, destination)
    return _arrays(model.float()(*inputs))


class _Touching:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def save_with_code(destination, touched):
    """Saves a file that makes the file `touched` if it is unpickled."""
    torch.save({"weight": torch.ones(2), "extra": _Touching(str(touched))}, destination)
