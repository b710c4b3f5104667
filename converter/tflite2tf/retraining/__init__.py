"""Gives a classifier a new last layer, for the classes that a folder's subfolders name."""
