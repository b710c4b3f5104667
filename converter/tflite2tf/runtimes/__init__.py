"""Runs models: each runtime in a child process, and a session as the one way to call a model in any of them."""
