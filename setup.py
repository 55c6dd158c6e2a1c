"""Builds the int8 kernels. They are optional: without a compiler the package installs and runs in float32."""

import sys
from pathlib import Path

from setuptools import Extension, setup

SOURCES = Path("whisper_spec/backends/kernels/csrc")
# On Linux, OpenMP shares torch's thread pool. Elsewhere the kernels use the system's: see csrc/parallel.h.
OPENMP = ["-fopenmp"] if sys.platform == "linux" else []
# No contraction: a compiler that fuses a multiply in one copy of a loop and not in another changes bits.
FLAGS = (
    ["/O2", "/std:c11"]
    if sys.platform == "win32"
    else ["-O3", "-std=c11", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"]
)

setup(
    ext_modules=[
        Extension(
            "whisper_spec.backends.kernels._native",
            sources=sorted(path.as_posix() for path in SOURCES.glob("*.c")),
            depends=sorted(path.as_posix() for path in SOURCES.glob("*.h")),
            extra_compile_args=FLAGS + OPENMP,
            extra_link_args=OPENMP,
            py_limited_api=True,
            optional=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
