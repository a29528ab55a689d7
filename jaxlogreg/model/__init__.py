"""What J is made of: the family, the penalty, and the totals of its weights and labels."""
