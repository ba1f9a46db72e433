"""Runs the programs of tests/faults/hosts. Each checks its own expectations, and exits 1 at the first that fails."""

import pytest

DEADLINE_SECONDS = 600


@pytest.fixture
def host(cli, build, db):
    def play(program, scene, *numbers, device="h100-sxm", sms=4, status=0, before=(), **variables):
        settings = {"DB": db, "EMULATOR_INTERLEAVE": 1, "EMULATOR_STRICT": 1}
        environment = {f"GEMMTUNE_{name}": value for name, value in settings.items()} | variables
        command = [*before, build / "tests" / f"host_{program}", scene, *numbers]
        return cli.on(device, "--sms", sms).run(*command, env=environment, status=status, timeout=DEADLINE_SECONDS)

    return play


@pytest.fixture
def cublaslt_stand_in(build):
    """The variables that put a fast stand-in for cuBLASLt in its place."""
    library = build / "tests/libtest_cublaslt.so"
    if not library.exists():
        pytest.skip("the stand-in for cuBLASLt needs cublasLt.h")
    return {"GEMMTUNE_CUBLASLT_LIBRARY": library, "TEST_CUBLASLT_STEPS": 0}
