"""wav2vec 2.0 with CTC (Baevski et al., 2020), from Hugging Face and back."""
