"""`compare`: how far any two models are apart, in their outputs, their layers and their weights."""
