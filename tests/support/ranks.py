"""Processes that share a database, as the ranks of a job do, on storage that may be made to fail.

They are forked from one interpreter that has opened NVRTC, since starting each afresh would take ten times as long.
"""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass

DEADLINE_SECONDS = 300
K = 32


@dataclass
class Outcome:
    status: int
    log: str
    faults: list  # the calls that were made to fail
    acknowledged: list  # the shapes whose results were right and reported as saved
    unsaved: list  # those that were right, and reported as not saved


def preloading(build, environment):
    return {"LD_PRELOAD": f"{environment.get('LD_PRELOAD', '')} {build / 'tests/libbad_storage.so'}".strip()}


class Ranks:
    def __init__(self, cli, build):
        environment = {**cli.environment, **preloading(build, cli.environment), "OPENBLAS_NUM_THREADS": "1"}
        command = cli.on("h100-sxm", "--sms", 2).words(sys.executable, __file__)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.server = subprocess.Popen(command, env=environment, text=True, start_new_session=True, **pipes)

    def run_together(self, jobs, meanwhile=lambda: None):
        """Each job is the arguments of `work`."""
        print(json.dumps(jobs, default=str), file=self.server.stdin, flush=True)
        for _ in range(20 * DEADLINE_SECONDS):
            if select.select([self.server.stdout], [], [], 0.05)[0]:
                return [Outcome(**outcome) for outcome in json.loads(self.server.stdout.readline())]
            meanwhile()
        raise TimeoutError(jobs)

    def run(self, db, *shapes, **job):
        return self.run_together([{"db": db, "shapes": shapes, **job}])[0]

    def close(self):
        try:
            self.server.communicate(timeout=10)
        except subprocess.TimeoutExpired:
            os.killpg(self.server.pid, signal.SIGKILL)


def work(db, shapes, fault="", within="", multiplies=True, abruptly=False, on_miss="predict", **settings):
    """Shapes are [m, n]. The fault strikes the paths that start with `db` and then `within`."""
    import numpy as np

    import gemmtune

    if fault:
        os.environ["BAD_STORAGE"] = f"{fault} {db}{within}"
    gemmtune.configure(db=db, on_miss=on_miss, effort="quick", log="warn", **settings)
    for m, n in shapes:
        before = gemmtune.stats()["unsaved"]
        if multiplies:
            a, b = (np.arange(rows * K, dtype=np.float32).reshape(rows, K) % 7 for rows in (m, n))
            assert np.array_equal(gemmtune.matmul(a, b.T), a @ b.T)
        else:
            gemmtune.tune(m, n, K, dtype="f32", device="h100-sxm")
        print("unsaved" if gemmtune.stats()["unsaved"] > before else "acknowledged", m, n, flush=True)
    if abruptly:
        os._exit(0)


def outcome_of(child, output):
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with output:
        output.seek(0)
        log = output.read()
    lines = [line.split() for line in log.splitlines() if line.strip()]
    outcome = {kind: [(int(w[1]), int(w[2])) for w in lines if w[0] == kind] for kind in ("acknowledged", "unsaved")}
    faults = [words[1] for words in lines if words[0] == "fault"]
    return {**outcome, "status": status, "log": log, "faults": faults}


def serve():
    import numpy  # noqa: F401

    import gemmtune

    gemmtune.tune(1, 1, 1, dtype="f64", device="h100-sxm", effort="quick")
    for request in sys.stdin:
        children = []
        for job in json.loads(request):
            output = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
            if (child := os.fork()) == 0:
                for stream in (sys.stdout, sys.stderr):
                    os.dup2(output.fileno(), stream.fileno())
                return work(**job)  # and ends as a program does, which folds the journal
            children.append((child, output))
        print(json.dumps([outcome_of(*each) for each in children]), flush=True)


if __name__ == "__main__":
    serve()
