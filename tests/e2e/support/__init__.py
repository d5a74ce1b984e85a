"""What the end-to-end tests stand on. See tests/README.md."""
