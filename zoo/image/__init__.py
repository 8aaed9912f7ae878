"""Registered picture classifiers."""
