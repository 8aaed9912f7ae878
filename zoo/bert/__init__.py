"""Registered models of the BERT family."""
