"""The least that it takes to classify a folder of photos in LiteRT.

python scripts/benchmarks/plain_loop.py MODEL FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image


def classify(model: Path, folder: Path) -> None:
    interpreter = Interpreter(str(model))
    interpreter.allocate_tensors()
    [image] = interpreter.get_input_details()
    [scores] = interpreter.get_output_details()
    is_channels_first = image["shape"][3] != 3
    height, width = image["shape"][2:] if is_channels_first else image["shape"][1:3]
    for path in sorted(folder.iterdir()):
        pixels = np.asarray(Image.open(path).convert("RGB").resize((width, height), Image.Resampling.BILINEAR))
        if is_channels_first:
            pixels = pixels.transpose(2, 0, 1)
        if image["dtype"] == np.float32:
            pixels = pixels / np.float32(255)
        elif image["dtype"] == np.int8:
            pixels = (pixels ^ 128).view(np.int8)
        interpreter.set_tensor(image["index"], pixels[None])
        interpreter.invoke()
        print(path, interpreter.get_tensor(scores["index"]).argmax())


if __name__ == "__main__":
    classify(*map(Path, sys.argv[1:]))
