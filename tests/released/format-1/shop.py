import modelnb


@modelnb.tool(effect="read")
def price(item: str) -> float:
    """Today's price."""
    return {"tea": 2.5}[item]


@modelnb.tool(effect="read")
def stock():
    """What is on the shelves."""
    import pandas as pd

    return pd.DataFrame({"item": ["tea", "rice"], "count": [4, 7]})


@modelnb.tool(effect="irreversible", timeout=30)
def order(item: str, idempotency_key: str = "") -> str:
    """Order more."""
    return f"{item} is ordered"
