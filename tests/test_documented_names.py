from pkgutil import resolve_name

import pytest

import gnnzoo

# The manual of 0.3.0 shows these, so programs rely on them.
BELOW_THE_TOP = [
    "gnnzoo.data.targets.POTENTIAL_TARGETS",
    "gnnzoo.nn.GaussianBasis",
    "gnnzoo.nn.WeightedBatchNorm",
    "gnnzoo.report.dynamics.energy_figure",
    "gnnzoo.report.dynamics.rdf_figure",
    "gnnzoo.report.dynamics.temperature_figure",
    "gnnzoo.report.figures.parity",
    "gnnzoo.report.figures.read_run",
    "gnnzoo.workflows.md.BlowUpError",
    "gnnzoo.workflows.show.inspect",
]


@pytest.mark.parametrize("name", BELOW_THE_TOP + [f"gnnzoo.{name}" for name in gnnzoo.__all__])
def test_a_documented_name_is_no_module(name):
    assert type(resolve_name(name)) is not type(gnnzoo)
