"""The cases of `check_clients.py`. Each returns a line on what it found, or raises `Failure`."""
