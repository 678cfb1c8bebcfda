"""Builds the Cython core. IDXMAP_BOUNDSCHECK=1 restores Cython's bounds checks."""

import os
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_py import build_py

NATIVE = Path("src/idxmap/_native")
FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
ABI3 = sys.implementation.name == "cpython" and not FREE_THREADED
# A compiler that fuses a multiply and an add on its own would change the last bit.
FLAGS = [] if sys.platform == "win32" else ["-O3", "-g0", "-ffp-contract=off"]

DEPENDENCIES = ["numpy>=1.26", "platformdirs>=3", "requests>=2.32.2", "tqdm>=4.60", "urllib3>=2.2"]
# zlib-ng is asked for only where it has wheels: elsewhere the standard library inflates. No marker
# can tell a 32-bit or a free-threaded Python, so those two are decided here, for each wheel.
ZLIB_NG = (
    "zlib-ng>=0.5; implementation_name == 'cpython' and python_version < '3.16' and ("
    "sys_platform == 'linux' and (platform_machine == 'x86_64' or platform_machine == 'aarch64')"
    " or sys_platform == 'darwin' and (platform_machine == 'x86_64' or platform_machine == 'arm64')"
    " or sys_platform == 'win32' and (platform_machine == 'AMD64' or platform_machine == 'ARM64'))"
)
if sys.maxsize > 2**32 and not (FREE_THREADED and sys.version_info < (3, 14)):
    DEPENDENCIES.append(ZLIB_NG)


class BuildPy(build_py):
    def run(self):
        super().run()
        if self.editable_mode:  # Or it would lack idxmap.pth, which `idxmap run` needs.
            self.run_command("install_data")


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
    install_requires=DEPENDENCIES,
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
            "freethreading_compatible": True,  # No kernel changes after it is made.
        },
    ),
    # In a wheel, the folder for data lies beside "purelib", which goes to site-packages.
    data_files=[("../purelib", ["src/idxmap.pth"])],
    cmdclass={"build_py": BuildPy},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if ABI3 else {},
)
