"""Tunes a classifier's PyTorch export in a plain loop, and scores the tuned module and the updated file.

    python scripts/tune_in_torch.py MODEL PHOTOS --classes 311,310 [--rate 3e-5] [--no-ranges]

PHOTOS is as for `tune_models.py`. It fails if the file scores over 3 points less than the module.
"""

import argparse
import runpy
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

import tflite2tf
from tflite2tf.inputs import Fitting
from tflite2tf.ir import Array
from tune_models import MOST_POINTS_LOST, accuracy, examples, list_of

BATCH = 16


def as_planes(photos: Array) -> Any:
    return torch.tensor(photos if photos.shape[1] == 3 else photos.transpose(0, 3, 1, 2))


def tune(model: Any, photos: Any, labels: Any, rate: float, epochs: int) -> None:
    optimizer = torch.optim.Adam(model.parameters(), rate)
    gives_shares = bool((model(photos[:1]) >= 0).all())
    for _ in range(epochs):
        for batch in torch.randperm(len(labels)).split(BATCH):
            scores = model(photos[batch])
            logits = scores.clamp(min=1e-30).log() if gives_shares else scores
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits, labels[batch]).backward()
            optimizer.step()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--classes", type=list_of(int), required=True)
    parser.add_argument("--rate", type=float, default=3e-5)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--quantization", default="float")
    parser.add_argument("--no-ranges", action="store_true", help="train without the calibrated clamps")
    parser.add_argument("--mean", type=list_of(float))
    parser.add_argument("--std", type=list_of(float))
    arguments = parser.parse_args()
    original = tflite2tf.load(arguments.model)
    fitting = Fitting.checked(arguments.mean, arguments.std)
    training, training_labels = examples(original, arguments.photos / "train", arguments.classes, fitting)
    photos, labels = examples(original, arguments.photos / "val", arguments.classes, fitting)

    def score_of(file: Path) -> float:
        [scores] = tflite2tf.run(file, photos).outputs.values()
        return accuracy(scores, labels)

    with tempfile.TemporaryDirectory() as folder:
        source, tuned, new = (Path(folder, name) for name in ("net.py", "tuned.pt", "new.tflite"))
        tflite2tf.convert(arguments.model, source, format="torch", quantization=arguments.quantization)
        model = runpy.run_path(str(source))["build_model"](**({"ranges": False} if arguments.no_ranges else {}))
        torch.manual_seed(0)
        tune(model, as_planes(training), torch.tensor(training_labels), arguments.rate, arguments.epochs)
        torch.save(model.state_dict(), tuned)
        tflite2tf.update(arguments.model, tuned, new, data=training if arguments.no_ranges else None)
        with torch.no_grad():
            in_torch = accuracy(torch.cat([model(part) for part in as_planes(photos).split(BATCH)]).numpy(), labels)
        before, after = score_of(arguments.model), score_of(new)
    print(f"{arguments.model.stem}: {before:.1f}% at first, {in_torch:.1f}% in PyTorch, {after:.1f}% in LiteRT")
    return int(after < in_torch - MOST_POINTS_LOST)


if __name__ == "__main__":
    sys.exit(main())
