from hypothesis import given
from hypothesis import strategies as st

from melmill.features.backends.cuda.memory import Pool


@given(st.lists(st.tuples(st.integers(0, 1 << 27), st.booleans()), max_size=60))
def test_a_block_is_large_enough_never_lent_twice_and_used_again(requests):
    sizes, held = {}, []

    def allocate(size):
        sizes[address := max(sizes, default=0) + 1] = size
        return address

    pool = Pool(allocate, sizes.pop)
    for size, is_kept in requests:
        block = pool.take(size)
        assert size <= sizes[block.address] <= 2 * size + 16384
        assert block.address not in [other.address for other in held]
        held += [block] * is_kept
        del block
        count = len(sizes)
        assert is_kept or (pool.take(size) and len(sizes) == count)
    pool.empty()
    assert sizes.keys() == {block.address for block in held}
    assert pool.allocated == sum(sizes.values())
