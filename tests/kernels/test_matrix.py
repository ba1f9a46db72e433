"""The contract suite over every mix of types, and over more groups, gates and packed weights. ctest runs a sample."""

import pytest

EVERY_TYPE = [("[matrix]", card) for card in ("h100-sxm", "a100-sxm-80", "rtx-4090", "b200", "rtx-5090")]


@pytest.mark.slow
@pytest.mark.parametrize(("tag", "card"), [*EVERY_TYPE, ("[forms]", "h100-sxm"), ("[packed]", "h100-sxm")])
def test_more_cases_keep_the_contract(cli, build, tag, card):
    runner = cli.on(card, "--sms", 4, "--strict")
    cache = {"GEMMTUNE_DB": build / "tests" / "kernel-cache"}
    assert "All tests passed" in runner.run(build / "tests" / "kernels_test", tag, env=cache, timeout=3600).stdout
