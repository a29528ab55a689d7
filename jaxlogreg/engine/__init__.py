"""Runs `core` on validated data: chooses shapes and sweeps, and reaches each fit's verdict."""
