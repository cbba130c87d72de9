"""The benchmark of `dlfs run`."""
