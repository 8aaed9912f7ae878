"""Whisper (Radford et al., 2022), from Hugging Face and back."""
