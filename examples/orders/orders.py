"""Takes an order from reservation to shipping, and undoes it if it cannot get that far.

Run as many of these workers as you like, and kill them whenever you like.
"""

import json
from collections.abc import Callable
from datetime import timedelta

import gyre
import shop

NEEDS_APPROVAL_ABOVE = 500
APPROVAL_TIME = timedelta(days=2)
# A step that failed for good, an approval that was refused or never came, or `gyre cancel`.
CALLED_OFF = (gyre.Permanent, gyre.Cancelled)

worker = gyre.Worker()


def parse(payload: bytes) -> tuple[str, list[str]]:
    try:
        fields = json.loads(payload)
        return str(fields["card"]), [str(item) for item in fields["items"]]
    except (ValueError, TypeError, KeyError):
        raise gyre.Permanent('an order is like {"card": "ada", "items": ["tea"]}') from None


def undo(job: gyre.Job, name: str, function: Callable[[], None]) -> None:
    try:
        job.step(name, function)
    except gyre.Cancelled:  # A cancellation is raised once, and must not stop the undoing.
        job.step(name, function)


@worker.handler("order")
def order(job: gyre.Job) -> list[str]:
    card, items = parse(job.payload)
    # A step can take effect and not be recorded. These keys make it safe to repeat or undo.
    stock, payment = f"{job.id}/stock", f"{job.id}/payment"
    try:
        total = job.step("reserve", lambda: shop.reserve(stock, items))
        try:
            job.step("charge", lambda: shop.charge(payment, card, total), max_attempts=5)
            if total > NEEDS_APPROVAL_ABOVE and job.receive("approval", APPROVAL_TIME) != b"yes":
                raise gyre.Permanent("the order was not approved")
        except CALLED_OFF:
            undo(job, "refund", lambda: shop.refund(payment))
            raise
    except CALLED_OFF:
        undo(job, "release", lambda: shop.release(stock))
        raise
    # From here on there is no way back. If a parcel fails, `gyre retry` sends that one again.
    parcels = [job.spawn("ship", item) for item in items]
    return [note.decode() for note in job.join(parcels)]


@worker.handler("ship")
def ship(job: gyre.Job) -> str:
    note: str = job.step("ship", lambda: shop.ship(job.step_id, job.payload.decode()))
    return note


if __name__ == "__main__":
    worker.run()
