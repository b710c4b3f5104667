"""Converts and validates every model in some folders: python scripts/validate_models.py FOLDER...

It fails on anything but a pass, except for the models that are listed here as having no reference.
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import tflite2tf

# LiteRT's Python package lacks their Flex or custom ops.
WITHOUT_REFERENCE = {"litert_multi_add_flex", "litert_softplus_flex", "mediapipe_face_landmark_attention"}
# Published models that are validated again, with these options.
FURTHER_OPTIONS: dict[str, list[dict[str, Any]]] = {
    "conformer_from_torch": [{"batch": "dynamic"}],
    "dtln_lstm_int8": [{"quantization": "float"}],
    "keyword_spotting_dynamic_range": [{"quantization": "float"}],
    "mediapipe_face_detection_f16": [{"batch": "dynamic"}],
    "mnist_lstm_f32": [{"batch": 3}],
    "mobilenet_v1_uint8": [{"quantization": "float"}, {"batch": 2}],
    "resnet8_int8": [{"quantization": "float", "batch": "dynamic"}, {"quantization": "fake-quant"}],
    "yamnet_with_metadata": [{"batch": "dynamic"}],
}


def check(path: Path, options: dict[str, Any]) -> tuple[str, str]:
    try:
        result = tflite2tf.validate(path, **options)
    except tflite2tf.Tflite2tfError as error:
        return "refused", str(error)
    return result.verdict, result.reason


def is_expected(path: Path, verdict: str, reason: str) -> bool:
    if path.stem in WITHOUT_REFERENCE and verdict == "not validated":
        return "there is no reference" in reason
    return verdict in ("match", "drift")


def main(folders: list[str]) -> int:
    paths = [path for folder in folders for path in sorted(Path(folder).glob("*.tflite"))]
    jobs = [(path, options) for path in paths for options in [{}, *FURTHER_OPTIONS.get(path.stem, [])]]
    verdicts: Counter[str] = Counter()
    failures = 0
    with ProcessPoolExecutor(2) as pool:
        for (path, options), (verdict, reason) in zip(jobs, pool.map(check, *zip(*jobs))):
            verdicts[verdict] += 1
            failures += not is_expected(path, verdict, reason)
            if verdict != "match":
                print(f"{path.name} {options or ''}: {verdict}: {reason}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()) + f"; {failures} unexpected")
    return int(not verdicts["match"] or bool(failures))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
