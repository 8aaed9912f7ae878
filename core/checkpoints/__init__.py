"""Checkpoints: flat, keyed by Lingvo's variable names, durable, and restored strictly."""
