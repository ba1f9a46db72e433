"""The contract suite over every mix of types. ctest runs a sample."""

import pytest


@pytest.mark.slow
@pytest.mark.parametrize("card", ["h100-sxm", "a100-sxm-80", "rtx-4090", "b200", "rtx-5090"])
def test_every_mix_of_types_keeps_the_contract(cli, build, card):
    runner = cli.on(card, "--sms", 4, "--strict")
    cache = {"GEMMTUNE_DB": build / "tests" / "kernel-cache"}
    assert (
        "All tests passed" in runner.run(build / "tests" / "kernels_test", "[matrix]", env=cache, timeout=3600).stdout
    )
