import pytest
from jobs import MPICH, OPEN_MPI, Shell


@pytest.fixture(params=[OPEN_MPI, MPICH], ids=["open_mpi", "mpich"])
def mpi(request):
    return request.param


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path)
    yield shell
    for job in shell.jobs:
        job.end()
