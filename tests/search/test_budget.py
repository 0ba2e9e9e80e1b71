import re
from functools import partial

import pytest

from mcvopt.errors import InputError
from mcvopt.search.budget import Budget
from mcvopt.search.config import Config


@pytest.mark.parametrize("memory", ["1G", "4G", "16G"])
@pytest.mark.parametrize(
    "check",
    [Budget.check_search, *(partial(Budget.refit_threads, frees_input=f) for f in (False, True))],
)
def test_a_refusal_names_the_most_cells_that_pass(check, memory):
    def attempt(n_cells):
        return check(Budget(n_cells, 2000 * n_cells, Config(memory=memory)))

    with pytest.raises(InputError) as refusal:
        attempt(3_000_000)
    suggested = int(re.search(r"about ([\d,]+) such", str(refusal.value))[1].replace(",", ""))
    assert attempt(suggested) != 0
    with pytest.raises(InputError):
        attempt(suggested + 1)
