"""The parts of the `example.py` in a LiteRT export.

Their source is joined into that one file, so they import only each other, the standard library,
NumPy, `ai_edge_litert` and the library of a tokenizer or a file format. Their top-level names must
differ from each other's.
"""
