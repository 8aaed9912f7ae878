"""Registered speech recognizers."""
