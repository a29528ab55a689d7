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


def check_levels(name: str, count: int) -> None:
    if count > MOST_LEVELS:
        raise ValueError(
            f"{name!r} has {count:,} levels, and the limit is {MOST_LEVELS:,}. "
            "If it is an identifier or a number stored as text, leave it out or convert it."
        )


def check_design(rows: int, columns: int, expanded: bool = True) -> None:
    check_coefficients(columns)
    if expanded and rows * columns > MOST_ENCODED_VALUES:
        raise ValueError(
            f"the design would have {rows:,} rows × {columns:,} columns, and the limit is "
            f"{MOST_ENCODED_VALUES:,} values. Merge rare levels, or use fit_chunks."
        )
