"""Native forms: for each operator that Keras has a layer for, the code that makes and applies that layer."""
