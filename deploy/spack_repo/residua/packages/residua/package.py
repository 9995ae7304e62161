"""Residua for Spack 1.0 and later. docs/deploying.md says how to add this repository."""

import pathlib

from spack.package import depends_on, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage

CHECKOUT = pathlib.Path(__file__).resolve().parents[5]


class Residua(CMakePackage):
    """Trains and benchmarks ResNets and other convolutional networks, on CPUs and GPUs."""

    # Spack builds the last commit of the checkout that holds this file.
    git = CHECKOUT.as_uri()

    version("main", branch="main")

    variant("cuda", default=False, description="Build the module for NVIDIA's GPUs")
    variant("opencl", default=False, description="Build the module for Intel's GPUs")

    # MPI is no dependency, because the launcher's own library is loaded at run time.
    depends_on("cxx", type="build")
    depends_on("cmake@3.22:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("cli11@2.1:", type="build")
    depends_on("cpp-httplib@0.11:")
    depends_on("curl")
    depends_on("eigen", type="build")
    depends_on("fmt@9:")
    depends_on("giflib")
    depends_on("highway@1:")
    depends_on("isa-l")
    depends_on("libjpeg-turbo")
    depends_on("libmd")
    depends_on("libpng")
    depends_on("libtiff@4.5: +zstd +lzma")
    depends_on("libwebp")
    depends_on("nlohmann-json@3.11:", type="build")
    depends_on("onednn@2.6: cpu_runtime=omp")
    depends_on("yaml-cpp@0.7:")
    depends_on("zlib-api")
    depends_on("cuda@12:", when="+cuda")
    depends_on("cudnn@9", when="+cuda")
    depends_on("clblast", when="+opencl")
    depends_on("opencl", when="+opencl")

    def cmake_args(self) -> list[str]:
        return [
            self.define_from_variant("RESIDUA_CUDA", "cuda"),
            self.define("CMAKE_DISABLE_FIND_PACKAGE_OpenCL", self.spec.satisfies("~opencl")),
        ]
