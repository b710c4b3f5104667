"""A model with other layers than the original's, in the original's place.

opening -> pairing -> joining -> storing -> checking

The tuned model becomes a float op graph. Its ends are paired with tensors of the original, and the rest of the original
is joined on around it. That is quantized as the original was, and given the original's ends and metadata.
"""
