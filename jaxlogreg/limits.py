"""Limits on input, checked before anything is allocated for it."""

MOST_COEFFICIENTS = 5_000
MOST_LEVELS = 2_000
MOST_ENCODED_VALUES = 2**30
"""Rows × columns of a design that categories or a formula expand to: 8 GiB."""


def check_coefficients(count: int) -> None:
    if count > MOST_COEFFICIENTS:
        raise ValueError(
            f"the model has {count:,} coefficients, and the limit is {MOST_COEFFICIENTS:,}. "
            "If X is transposed, pass one row for each observation."
        )
