"""The layers that raising makes of chains of operators. No file holds them, so they are defined as Keras has them."""
