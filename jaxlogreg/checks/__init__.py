"""Holds hand-written derivatives against autodiff, and says what is wrong with them."""
