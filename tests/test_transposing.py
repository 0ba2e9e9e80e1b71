import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from mcvopt.transposing import transposed


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(0, 2**32), st.integers(1, 9), st.integers(1, 9), st.booleans())
def test_a_transposed_part_equals_the_dense_one(seed, n_rows, n_columns, padded):
    rng = np.random.default_rng(seed)
    dense = rng.poisson(0.7, (9, 9)).astype(np.int32)
    rows, columns = rng.permutation(9)[:n_rows], rng.permutation(9)[:n_columns]
    found = transposed(sparse.csr_array(dense), rows, columns, padded=padded)
    expected = np.pad(dense[np.ix_(rows, columns)].T, ((0, 0), (0, int(padded))))
    np.testing.assert_array_equal(found.toarray(), expected)
    assert found.has_canonical_format
    assert found.nnz == np.count_nonzero(expected) + padded * n_columns
