"""Residua for Spack: spack repo add deploy/spack, and then spack install residua."""

import pathlib

from spack import package as spack

CHECKOUT = pathlib.Path(__file__).resolve().parents[4]


class Residua(spack.CMakePackage):
    """Trains and benchmarks ResNets and other convolutional networks, on CPUs and GPUs."""

    # Spack builds the last commit of the checkout that holds this file.
    git = CHECKOUT.as_uri()

    spack.version("main", branch="main")

    spack.variant("cuda", default=False, description="Build the module for NVIDIA's GPUs")
    spack.variant("opencl", default=False, description="Build the module for Intel's GPUs")

    # MPI is no dependency, because the launcher's own library is loaded at run time.
    spack.depends_on("cxx", type="build")
    spack.depends_on("cmake@3.22:", type="build")
    spack.depends_on("pkgconfig", type="build")
    spack.depends_on("cli11@2.1:", type="build")
    spack.depends_on("cpp-httplib@0.11:")
    spack.depends_on("curl")
    spack.depends_on("eigen", type="build")
    spack.depends_on("fmt@9:")
    spack.depends_on("giflib")
    spack.depends_on("highway@1:")
    spack.depends_on("isa-l")
    spack.depends_on("libjpeg-turbo")
    spack.depends_on("libmd")
    spack.depends_on("libpng")
    spack.depends_on("libtiff@4.5:")
    spack.depends_on("libwebp")
    spack.depends_on("nlohmann-json@3.11:", type="build")
    spack.depends_on("onednn@2.6: cpu_runtime=omp")
    spack.depends_on("yaml-cpp@0.7:")
    spack.depends_on("zlib-api")
    spack.depends_on("cuda@12:", when="+cuda")
    spack.depends_on("cudnn@9", when="+cuda")
    spack.depends_on("clblast", when="+opencl")
    spack.depends_on("opencl", when="+opencl")

    def cmake_args(self) -> list[str]:
        return [
            self.define_from_variant("RESIDUA_CUDA", "cuda"),
            self.define("CMAKE_DISABLE_FIND_PACKAGE_OpenCL", self.spec.satisfies("~opencl")),
        ]
