"""Another cluster's script, rewritten for this one. Start at script.py."""
