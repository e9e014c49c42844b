"""The handlers of a made-up order service, for slow_service.ipynb to examine."""

import csv
import io


def import_orders(body):
    orders = drop_repeats(parse(body))
    total = 0
    for order in orders:
        total += order["cents"]
    return {"orders": orders, "total": total}


def export_orders(orders):
    text = io.StringIO()
    table = csv.writer(text)
    for order in orders:
        table.writerow([order["shop"], order["number"], order["cents"]])
    return text.getvalue()


def parse(body):
    orders = []
    for shop, number, cents in csv.reader(io.StringIO(body)):
        orders.append({"shop": shop, "number": int(number), "cents": int(cents)})
    return orders


def identity(order):
    return order["shop"].casefold(), order["number"]


def drop_repeats(orders):
    """Shops send an order again when a request times out. The first copy counts."""
    kept = []
    for order in orders:
        for earlier in kept:
            if identity(earlier) == identity(order):
                break
        else:
            kept.append(order)
    return kept
