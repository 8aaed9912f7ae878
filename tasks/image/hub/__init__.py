"""Hugging Face's image models: their configs, tensors and image processors, in and out."""
