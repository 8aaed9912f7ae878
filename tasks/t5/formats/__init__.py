"""The three formats that T5 is released in."""
