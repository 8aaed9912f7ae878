"""What the recognizers from Hugging Face share."""
