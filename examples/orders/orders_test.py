"""Each test runs twice: as in production, and with every attempt killed after its first entry."""

import json
from datetime import timedelta

import gyre
import orders
import pytest
import shop

pytest_plugins = ["gyre.testing"]


@pytest.fixture(params=[False, True], ids=["undisturbed", "killed"])
def server(request, gyre_server, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_LEDGER", str(tmp_path / "shop.db"))
    gyre_server.work(orders.worker, kill_after_entries=request.param)
    return gyre_server


def place(server, *items, card="ada"):
    """Returns once the order has got as far as it can."""
    job = server.client.submit("order", {"card": card, "items": items})
    server.settle()
    return server.client.get(job)


def outcome(server, job):
    server.settle()
    return server.client.get(job)


def names(server, job):
    return [entry.name for entry in server.client.history(job)]


def test_a_small_order_is_shipped_at_once(server):
    job = place(server, "tea", "kettle", "tea")
    assert json.loads(job.result) == [f"{item} is on its way" for item in ("tea", "kettle", "tea")]
    assert shop.balances() == {"paid by ada": 38, "shipped tea": 2, "shipped kettle": 1}
    assert len(server.client.tree(job).children) == 3


def test_a_large_order_waits_for_approval(server):
    job = place(server, "samovar")
    server.advance(timedelta(hours=47))
    assert server.client.get(job).status == "waiting"
    assert shop.balances() == {"paid by ada": 900, "reserved samovar": 1}
    server.client.signal(job, "approval", "yes")
    assert outcome(server, job).status == "succeeded"
    assert shop.balances() == {"paid by ada": 900, "shipped samovar": 1}


def test_an_order_that_nobody_approves_is_refunded(server):
    job = place(server, "samovar")
    server.advance(timedelta(days=2))
    assert "approval" in outcome(server, job).error
    assert names(server, job) == ["reserve", "charge", "approval", "refund", "release"]
    assert shop.balances() == {}


def test_a_refused_order_is_refunded(server):
    job = place(server, "samovar")
    server.client.signal(job, "approval", "no")
    assert outcome(server, job).error == "the order was not approved"
    assert shop.balances() == {}


def test_a_cancelled_order_is_refunded(server):
    job = place(server, "samovar")
    server.client.cancel(job)
    assert outcome(server, job).status == "cancelled"
    assert shop.balances() == {}


@pytest.mark.parametrize(
    "step, takes_effect",
    [("charge", True), ("refund", False), ("refund", True), ("release", False)],
)
def test_a_cancellation_between_a_steps_tries_leaves_nothing_owed(
    server, monkeypatch, step, takes_effect
):
    real = getattr(shop, step)

    def interrupted(key, *arguments):
        monkeypatch.setattr(shop, step, real)
        if takes_effect:
            real(key, *arguments)
        server.client.cancel(key.partition("/")[0])
        raise ConnectionError("no answer")

    monkeypatch.setattr(shop, step, interrupted)
    job = place(server, "samovar")
    if step != "charge":
        server.client.signal(job, "approval", "no")
    server.advance(timedelta(minutes=1))
    assert shop.balances() == {}
    # An order that was already being undone fails, for the reason that it had.
    assert outcome(server, job).status == ("cancelled" if step == "charge" else "failed")


def test_a_declined_card_releases_the_stock_and_gets_no_money(server):
    job = place(server, "tea", card="expired")
    assert job.error == 'step "charge" failed: the card was declined'
    assert names(server, job) == ["reserve", "charge", "refund", "release"]
    assert shop.balances() == {}


def test_a_charge_whose_answer_is_lost_is_made_once(server, monkeypatch):
    charge, lost = shop.charge, [ConnectionError("no answer")] * 2

    def flaky(*arguments):
        charge(*arguments)
        if lost:
            raise lost.pop()

    monkeypatch.setattr(shop, "charge", flaky)
    job = place(server, "kettle")
    server.advance(timedelta(minutes=1))
    assert outcome(server, job).status == "succeeded" and not lost
    assert shop.balances() == {"paid by ada": 30, "shipped kettle": 1}


def test_a_retry_sends_only_the_parcel_that_failed(server, monkeypatch):
    ship = shop.ship

    def without_kettles(key, item):
        if item == "kettle":
            raise gyre.Permanent("the courier takes no kettles")
        return ship(key, item)

    monkeypatch.setattr(shop, "ship", without_kettles)
    job = place(server, "tea", "kettle")
    assert "the courier takes no kettles" in job.error
    monkeypatch.setattr(shop, "ship", ship)
    server.client.retry(job)
    assert outcome(server, job).status == "succeeded"
    assert shop.balances() == {"paid by ada": 34, "shipped tea": 1, "shipped kettle": 1}
