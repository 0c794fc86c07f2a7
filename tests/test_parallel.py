"""Prefetching on a second thread."""

import subprocess
import sys
import threading

import pytest

from quantize import parallel
from quantize.parallel import prefetch_items


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(parallel, "get_core_count", lambda: 2)


def test_prefetch_yields_items_in_order_before_raising_their_error():
    def iter_items():
        yield from range(5)
        raise ValueError("item 5")

    items = prefetch_items(iter_items())
    assert [next(items) for _ in range(5)] == [0, 1, 2, 3, 4]
    with pytest.raises(ValueError, match="item 5"):
        next(items)


def test_closing_prefetch_stops_its_thread_one_item_ahead():
    thread_count, source = threading.active_count(), iter(range(100))
    items = prefetch_items(source)
    assert next(items) == 0
    items.close()
    assert threading.active_count() <= thread_count
    assert next(source) == 2


def test_abandoned_prefetch_does_not_block_exit():
    script = "from quantize.parallel import *; items = prefetch_items(range(9)); print(next(items))"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (result.stdout.strip(), result.stderr) == (b"0", b"")


@pytest.mark.parametrize("item_count", range(4))
def test_prefetch_with_longer_lookahead_yields_every_item_in_order(item_count):
    assert list(prefetch_items(range(item_count), lookahead=2)) == list(range(item_count))
