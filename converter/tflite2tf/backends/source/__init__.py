"""What the back ends that write Python source share: Keras's and PyTorch's."""
