"""What exists only so that Lingvo code runs. Nothing else in `core` imports it.

A file that has the name of a Lingvo module is that module, or holds its further names:
see `system/moved.py` and `system/lingvo_names.py`.
"""
