import contextlib
import itertools

import pytest
from simulator import Simulation


@pytest.fixture
def simulated(tmp_path):
    """Within `with simulated("h100:2") as machine`, programs that are started see those GPUs."""
    numbers = itertools.count()

    @contextlib.contextmanager
    def machine(gpus, *, is_misused=False, **options):
        folder = tmp_path / f"machine-{next(numbers)}"
        folder.mkdir()
        simulation = Simulation(folder, gpus, **options)
        with pytest.MonkeyPatch.context() as patch:
            for name, value in simulation.variables().items():
                patch.setenv(name, value)
            yield simulation
        assert bool(simulation.violations()) == is_misused, simulation.violations()

    return machine
