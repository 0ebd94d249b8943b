"""The screen. Widgets draw one state and post messages; the actions turn those, and the keys, into the next state."""
