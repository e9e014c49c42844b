"""What a case of the audit's measurement may call to plant a defect. Each function returns a changed copy."""

import pandas as pd

__all__ = ["dated", "put", "some", "twice", "with_total"]


def some(table, share):
    """Return this share of the rows, the same in each run, and at least one."""
    return table.sample(max(1, round(share * len(table))), random_state=0)


def put(table, column, share, value):
    """Put `value` in a share of the column's cells that have one. A function gets the old value."""
    rows = some(table[table[column].notna()], share).index
    changed = table.astype({column: object})
    changed.loc[rows, column] = changed.loc[rows, column].map(value) if callable(value) else value
    return changed


def twice(table, rows, **changes):
    """Append rows again, with other values in some columns."""
    return pd.concat([table, rows.assign(**changes)], ignore_index=True)


def with_total(table, column, label, by=None, first=False):
    """Add a row that sums the numbers and has `label` in `column`, or one for each value of `by`."""
    numbers = [name for name in table.select_dtypes("number") if name not in (column, by)]
    sums = table.groupby(by, as_index=False)[numbers].sum() if by else table[numbers].agg(["sum"])
    parts = [table, sums.round(6).assign(**{column: label})]
    return pd.concat(parts[::-1] if first else parts, ignore_index=True)[table.columns]


def dated(table, column, form="%Y-%m-%d", start=None, end=None):
    """Write a column's dates in this form, and keep the rows from `start` to `end`."""
    dates = pd.to_datetime(table[column], format="mixed")
    kept = dates.between(start or dates.min(), end or dates.max())
    return table.assign(**{column: dates.dt.strftime(form)})[kept]
