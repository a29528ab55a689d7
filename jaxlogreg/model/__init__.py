"""What J is made of: the family, the penalty, and their sums over a block of rows."""
