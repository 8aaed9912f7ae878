"""Exports that check themselves: SavedModel, CTranslate2 and Hugging Face."""
