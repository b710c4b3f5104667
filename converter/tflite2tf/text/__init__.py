"""Text that comes from a model or a user: legal, short and folded names, and how a message quotes them."""
