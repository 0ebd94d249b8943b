"""Follows a shell script without running it. `read.read_body` loads the parser, so import that module late."""
