import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers.cache_utils import DynamicLayer

from vocabx.model.growing_cache import SPARE_POSITIONS, GrowingLayer

LENGTHS = st.integers(1, SPARE_POSITIONS + 2)


@given(st.lists(st.tuples(LENGTHS, st.sampled_from(["stay", "leave", "repeat"])), min_size=1, max_size=8))
def test_a_growing_layer_holds_what_the_stock_one_does(steps):
    generator = torch.Generator().manual_seed(0)
    growing, stock = GrowingLayer(), DynamicLayer()
    rows = 2
    for length, change in steps:
        keys, values = (torch.randn(rows, 2, length, width, generator=generator) for width in (4, 3))
        torch.testing.assert_close(growing.update(keys, values), stock.update(keys, values), rtol=0, atol=0)
        for layer in (growing, stock):
            if change == "leave":
                layer.reorder_cache(torch.arange(rows).flip(0)[:2])
            elif change == "repeat":
                layer.batch_repeat_interleave(2)
        rows = len(stock.keys)


def test_one_more_token_copies_nothing():
    layer = GrowingLayer()
    token = torch.ones(1, 1, 1, 4)
    before, _ = layer.update(token, token)
    after, _ = layer.update(token, token)
    assert (after.data_ptr(), after.shape[2]) == (before.data_ptr(), 2)
