import inspect
import re
from functools import cached_property

import pytest

import suffstat as ss
from suffstat.distributions.distribution import Parameters

PUBLIC = [getattr(ss, name) for name in ss.__all__]
FAMILIES = [x for x in PUBLIC if isinstance(x, type) and issubclass(x, Parameters)]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_public_name_is_described_with_its_arguments(family):
    members = inspect.getmembers(
        family, lambda x: callable(x) or isinstance(x, property | cached_property)
    )
    for member in [family, *(x for name, x in members if not name.startswith("_"))]:
        assert member.__doc__, member
        arguments = inspect.signature(member).parameters if callable(member) else ()
        words = re.findall(r"\w+", member.__doc__.split(">>>")[0])
        assert set(arguments) <= {"self", *words}, member
