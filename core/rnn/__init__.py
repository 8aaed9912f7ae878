"""Recurrent cells, the layers that run them, and their attention. All are time-major."""
