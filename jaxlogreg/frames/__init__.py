"""From data frames and formulas to a design, and the same way again for new rows."""
