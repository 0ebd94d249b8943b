"""What the New tab shows and edits, apart from how it is drawn. Nothing here imports Textual."""
