"""The one attention and the one stack that serve every family.

Shapes: B batch, T queries, S keys, D model size, N heads, H head size.
"""
