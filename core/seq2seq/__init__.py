"""The encoder-decoder that translation and T5 share."""
