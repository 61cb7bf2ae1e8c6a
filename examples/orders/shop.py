"""Stands in for a warehouse, a payment provider and a courier, with one ledger in SQLite.

Like the real ones, each takes an idempotency key, and does nothing for a key that it has seen.
A release or a refund takes the key of what it undoes, and does nothing if there is no such thing.
"""

import contextlib
import os
import sqlite3
from collections.abc import Iterator

import gyre

PRICES = {"tea": 4, "kettle": 30, "samovar": 900}


@contextlib.contextmanager
def _ledger() -> Iterator[sqlite3.Connection]:
    path = os.environ.get("SHOP_LEDGER", "shop.db")
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as ledger, ledger:
        ledger.execute(
            "CREATE TABLE IF NOT EXISTS moves (key, account, amount, UNIQUE (key, account))"
        )
        yield ledger


def _move(key: str, amounts: dict[str, int]) -> None:
    with _ledger() as ledger:
        moves = [(key, account, amount) for account, amount in amounts.items()]
        ledger.executemany("INSERT OR IGNORE INTO moves VALUES (?, ?, ?)", moves)


def _take_back(key: str) -> None:
    with _ledger() as ledger:
        ledger.execute("DELETE FROM moves WHERE key = ?", [key])


def balances() -> dict[str, int]:
    """Of the accounts that are not at 0."""
    with _ledger() as ledger:
        query = "SELECT account, sum(amount) AS total FROM moves GROUP BY account HAVING total"
        return dict(ledger.execute(query))


def reserve(key: str, items: list[str]) -> int:
    """Returns the price of them all."""
    if unknown := [item for item in items if item not in PRICES]:
        raise gyre.Permanent(f"the shop has no {unknown[0]}")
    _move(key, {f"reserved {item}": items.count(item) for item in items})
    return sum(PRICES[item] for item in items)


def release(key: str) -> None:
    _take_back(key)


def charge(key: str, card: str, amount: int) -> None:
    if card == "expired":
        raise gyre.Permanent("the card was declined")
    _move(key, {f"paid by {card}": amount})


def refund(key: str) -> None:
    _take_back(key)


def ship(key: str, item: str) -> str:
    _move(key, {f"reserved {item}": -1, f"shipped {item}": 1})
    return f"{item} is on its way"


if __name__ == "__main__":
    for account, total in balances().items():
        print(f"{total:6}  {account}")
