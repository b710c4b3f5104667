"""Writes models as users do, and checks what MediaPipe, TFLite Micro and LiteRT-LM's reader make of them.

    python scripts/check_clients.py ../shared/models ../shared/data --mediapipe MP/bin/python --micro MICRO/bin/python

MODELS has the published models, in any subfolders. DATA has `ants_bees`, with class folders in `train` and `val`, and
`imagenet`, with photos of which some show people and faces. MP and MICRO are environments with `mediapipe` and
`tflite-micro`. This one needs the test extra, and the machine `cc` and `c++`.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from clients import language_models, mediapipe_tasks, microcontrollers
from clients.setting import Failure, Setting
from tflite2tf import Tflite2tfError

CASES = {case.__name__: case for case in (*mediapipe_tasks.CASES, *microcontrollers.CASES, *language_models.CASES)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, metavar="MODELS")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--mediapipe", default=sys.executable, metavar="PYTHON", help="one that can import MediaPipe")
    parser.add_argument("--micro", default=sys.executable, metavar="PYTHON", help="one that can import tflite_micro")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    failures = 0
    for name in arguments.only:
        with tempfile.TemporaryDirectory(prefix="tflite2tf-clients-") as scratch:
            setting = Setting(arguments.models, arguments.data, Path(scratch), arguments.mediapipe, arguments.micro)
            try:
                print(f"ok      {name}: {CASES[name](setting)}", flush=True)
            except (Failure, Tflite2tfError, OSError) as error:
                failures += 1
                print(f"FAILED  {name}: {error}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
