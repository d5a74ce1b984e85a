"""Planted incidents, and how many of them `nettrace explain` gets right. See tests/README.md."""
