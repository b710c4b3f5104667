"""A graph of primitives under construction. They have the names and the meaning of TensorFlow's ops."""
