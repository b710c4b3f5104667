"""Made-up recordings of four classes, each with a pitch, a pace, a loudness and a noise of its own."""

from pathlib import Path

import numpy as np
import soundfile

from tflite2tf.ir import Array

KINDS = ("beeps", "hum", "knocks", "siren")


def sound(kind: str, rate: int, rng: np.random.Generator) -> Array:
    time = np.arange(int(rate * rng.uniform(1.5, 4))) / rate
    pitch, pace = rng.uniform(400, 1600), rng.uniform(2, 5)
    beat = (time * pace + rng.random()) % 1
    if kind == "beeps":
        wave = np.sin(2 * np.pi * pitch * time) * (beat < 0.5)
    elif kind == "hum":
        wave = np.sum([np.sin(2 * np.pi * pitch / 8 * n * time) / (2 * n) for n in range(1, 6)], axis=0)
    elif kind == "knocks":
        wave = rng.uniform(-1, 1, len(time)) * np.exp(-20 * beat)
    else:
        wave = np.sin(2 * np.pi * np.cumsum(pitch * (1 + 0.3 * np.sin(2 * np.pi * beat))) / rate)
    return np.asarray(wave * rng.uniform(0.1, 0.7) + rng.normal(0, rng.uniform(0.002, 0.03), len(time)), np.float32)


def write_sounds(folder: Path, counts: tuple[int, ...], rate: int, seed: int) -> list[Path]:
    """Writes so many WAV files of each kind, into a subfolder for each."""
    rng = np.random.default_rng(seed)
    files = []
    for kind, count in zip(KINDS, counts, strict=True):
        (folder / kind).mkdir(parents=True)
        for number in range(count):
            files.append(folder / kind / f"{number}.wav")
            soundfile.write(files[-1], sound(kind, rate, rng), rate)
    return files
