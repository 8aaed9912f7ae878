"""T5 models: pretrained, fine-tuned, and pretrained by you."""
