"""What the user wants → how this site wants it written, found by asking its submit plugins. Start at questions.py."""
