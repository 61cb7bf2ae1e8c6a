"""Hosts in network namespaces of their own, on one bridge with the test."""

import itertools
import threading
from contextlib import contextmanager

from machine import sh

SUBNET = "10.74.20"
GATEWAY = f"{SUBNET}.1"
hosts = itertools.count(2)


def make_bridge():
    # A bridge with no hardware address of its own takes the lowest of its ports'. A new host could
    # then change it, and cut the others off from the gateway until their ARP entries expired.
    sh("ip", "link", "add", "pods", "up", "address", "02:00:00:00:00:01", "type", "bridge")
    sh("ip", "address", "add", f"{GATEWAY}/24", "dev", "pods")


def make_network():
    """Returns the name and the address of a new network namespace on the bridge."""
    host = next(hosts)
    name, address = f"pod{host}", f"{SUBNET}.{host}"
    sh("ip", "netns", "add", name)
    sh("ip", "link", "add", name, "type", "veth", "peer", "name", "eth0", "netns", name)
    sh("ip", "link", "set", name, "master", "pods", "up")
    sh("ip", "-n", name, "address", "add", f"{address}/24", "dev", "eth0")
    for device in "lo", "eth0":
        sh("ip", "-n", name, "link", "set", device, "up")
    return name, address


@contextmanager
def dropping(prefix, matches):
    """Drops packets without a word, both ways. In a match, `{}` stands for `s` or `d`."""
    table = f"cut{threading.get_ident()}"
    chains = [
        f"chain {way} {{ type filter hook {way} priority 0; "
        + "".join(f"{match.format(end)} drop; " for match in matches for end in "sd")
        + "};"
        for way in ("input", "output")
    ]
    sh(*prefix, "/usr/sbin/nft", f"table ip {table} {{ {' '.join(chains)} }}")
    try:
        yield
    finally:
        sh(*prefix, "/usr/sbin/nft", f"delete table ip {table}")
