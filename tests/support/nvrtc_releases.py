"""Other releases of NVRTC, from NVIDIA's wheels. They are large, so only slow tests ask for them."""

import fcntl
import subprocess
import sys

OLDEST, NEWEST = "12.0.140", "13.5.79"
RELEASES = [OLDEST, "12.8.93", "12.9.86", "13.0.88", NEWEST]


def nvrtc_release(build, version):
    """The path of its library, installed once under the build folder."""
    folder = build / "nvrtc" / version
    folder.parent.mkdir(exist_ok=True)
    with (folder.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not list(folder.glob("nvidia/*/lib/libnvrtc.so.1?")):
            wheel = f"nvidia-cuda-nvrtc{'-cu12' if version.startswith('12.') else ''}=={version}"
            install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, wheel]
            subprocess.run(install, check=True, timeout=1800)
    [library] = folder.glob("nvidia/*/lib/libnvrtc.so.1?")
    return library
