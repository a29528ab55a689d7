"""From what users pass (arrays, frames, formulas) to checked arrays and their names."""
