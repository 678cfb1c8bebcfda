"""Builds the Cython core. IDXMAP_BOUNDSCHECK=1 restores Cython's bounds checks."""

import os
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

NATIVE = Path("src/idxmap/_native")
ABI3 = sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
# A compiler that fuses a multiply and an add on its own would change the last bit.
FLAGS = [] if sys.platform == "win32" else ["-O3", "-g0", "-ffp-contract=off"]

extensions = [
    Extension(
        f"idxmap._native.{source.stem}",
        [source.as_posix()],
        depends=[header.as_posix() for header in NATIVE.glob("*.h")],
        include_dirs=[NATIVE.as_posix()],
        extra_compile_args=FLAGS,
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if ABI3 else [],
        py_limited_api=ABI3,
    )
    for source in sorted(NATIVE.glob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        include_path=["src"],
        force=True,  # Cython does not notice that a directive has changed.
        compiler_directives={
            "language_level": 3,
            "boundscheck": os.environ.get("IDXMAP_BOUNDSCHECK") == "1",
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if ABI3 else {},
)
