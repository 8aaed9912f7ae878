"""What layers compute with: weights, the step context, shapes, paddings and tuned kernels."""
