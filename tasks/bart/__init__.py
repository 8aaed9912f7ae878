"""BART and Marian (OPUS-MT): post-norm encoder-decoders, from Hugging Face and back."""
