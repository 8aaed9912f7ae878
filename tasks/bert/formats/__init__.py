"""The three kinds of folder that BERT models come in: Hugging Face's, Google's and a logdir."""
