"""Reads a shell script without running it. `reader` loads tree-sitter, so import it late."""
