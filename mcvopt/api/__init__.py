"""The Python interface, and the same jobs on a `Dataset` for the command line."""
