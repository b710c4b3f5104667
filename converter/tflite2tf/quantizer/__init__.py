"""`quantize`: from a float model and the user's data to a smaller .tflite."""
