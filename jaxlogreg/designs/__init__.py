"""The design matrix X: its products with vectors, and nothing about the loss."""
