"""What the package leaves undone when the interpreter ends."""

import sys

# The deleter is C's puts, which outlives every module. Given the tensor, it prints the low bytes of its version.
PENDING = """
import ctypes, gemmtune
from support import foreign_arrays
from support.exact import integers

foreign_arrays._delete = ctypes.cast(ctypes.CDLL(None).puts, foreign_arrays._Deleter)
a = foreign_arrays.DLPackArray(integers(4, 4))
gemmtune.matmul(a, a)
gemmtune.synchronize()
gemmtune.matmul(a, a)
"""


def test_no_producer_s_deleter_runs_while_the_interpreter_ends(cli, root, db):
    settings = {"GEMMTUNE_DB": db, "GEMMTUNE_ON_MISS": "predict", "PYTHONPATH": root / "tests"}
    done = cli.on("a100-sxm-80", "--sms", 1).run(sys.executable, "-c", PENDING, env=settings)
    assert done.stdout == "\x01\n" * 2
