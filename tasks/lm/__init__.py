"""Decoder-only language models: GPT-2, Llama and their like."""
