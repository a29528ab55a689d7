"""Inference and resampling, built on batches of fits."""
