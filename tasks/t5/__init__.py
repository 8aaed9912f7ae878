"""T5: its recipes, its three checkpoint formats, and span corruption."""
