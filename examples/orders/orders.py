"""Takes an order from reservation to shipping, and undoes it if it cannot get that far.

Run as many of these workers as you like, and kill them whenever you like.
"""

import json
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


@worker.handler("order")
def order(job: gyre.Job) -> list[str]:
    card, items = parse(job.payload)
    # A crash can repeat the one step that is in progress. Its id makes that harmless.
    total = job.step("reserve", lambda: shop.reserve(job.step_id, items))
    try:
        job.step("charge", lambda: shop.charge(job.step_id, card, total), max_attempts=5)
        try:
            if total > NEEDS_APPROVAL_ABOVE and job.receive("approval", APPROVAL_TIME) != b"yes":
                raise gyre.Permanent("the order was not approved")
        except CALLED_OFF:
            job.step("refund", lambda: shop.refund(job.step_id, card, total))
            raise
    except CALLED_OFF:
        job.step("release", lambda: shop.release(job.step_id, items))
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
