"""Exports that check themselves: SavedModel, LiteRT, CTranslate2, Hugging Face and PEFT."""
