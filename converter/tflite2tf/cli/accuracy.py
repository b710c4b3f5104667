"""A classifier's accuracy, for the terminal."""

from tflite2tf.cli.printing import print_columns
from tflite2tf.comparison.accuracy import Accuracy


def print_accuracy(accuracy: Accuracy, title: str) -> None:
    print(f"\n{title} {accuracy}" + ("; the most common confusions" if accuracy.confusions else ""))
    print_columns(
        (each.samples, each.folder, f"taken for {each.label} [{each.number}]".replace("  ", " "))
        for each in accuracy.confusions
    )
