"""Check without a GPU that the CUDA kernels compile, by running a CUDA build on a mock driver with the real NVRTC.

The mock's kernels do nothing, so results are not checked. Needs Linux, `cc` and the `nvidia-cuda-*` packages of
requirements.txt.
"""

import argparse
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from importlib import metadata
from itertools import product
from pathlib import Path

from running import QUIET, SCRIPTS, Halflit, print_header, print_row, run

# By compute capability.
PRECISIONS = {90: ["f32", "f16", "bf16"], 80: ["f32", "f16", "bf16"], 75: ["f32", "f16"]}
WHEELS = ["nvidia-cuda-nvrtc", "nvidia-cuda-runtime", "nvidia-cuda-cccl", "nvidia-cuda-crt"]
METHODS = ["fixmatch", "freematch", "mean-teacher"]
MODELS = ["resnet9-16", "wrn-10-2"]
TRAINING_KEYS: dict[str, object] = {
    "data.source": "digits",
    "data.image_size": 8,
    "data.labels_per_class": 4,
    # Enough to capture a graph and replay it.
    "train.steps": 4,
    "verdict.enabled": "false",
}
# CubeCL can reject a kernel before NVRTC sees it, which only the output shows.
FAILURE_PATTERN = re.compile(r"panicked|compilation\s*error", re.IGNORECASE)
MAX_OUTPUT_LENGTH = 8000


def link_toolkit(cuda_path: Path) -> None:
    """Links the wheels' headers and libraries into `cuda_path`, in the layout of a CUDA toolkit."""
    for wheel in WHEELS:
        try:
            files = metadata.files(wheel) or []
        except metadata.PackageNotFoundError:
            raise SystemExit(f"{wheel} is not installed; see {SCRIPTS / 'requirements.txt'}") from None
        # Paths are nvidia/cu13/include/... and nvidia/cu13/lib/...
        for file in (file for file in files if file.parts[2:3] in [("include",), ("lib",)]):
            link = cuda_path.joinpath(*file.parts[2:])
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.locate())


def build_mock_driver(cuda_path: Path) -> dict[str, str]:
    """Builds the mock in the empty directory `cuda_path`, and returns the environment variables that select it."""
    link_toolkit(cuda_path)
    library_directory = cuda_path / "lib"
    driver = library_directory / "libcuda.so"
    flags = ["-shared", "-fPIC", "-Wall", "-Werror", f"-I{cuda_path / 'include'}", f"-L{library_directory}"]
    run("cc", *flags, SCRIPTS / "mock_cuda_driver.c", "-l:libnvrtc.so.13", "-ldl", "-o", driver)
    (library_directory / "libcuda.so.1").symlink_to(driver)
    # cudarc tries this name first. It gets the mock's nvrtcCompileProgram, and the rest from the mock's dependency.
    (library_directory / "libnvrtc.so").symlink_to(driver)
    search_path = os.pathsep.join(filter(None, [str(library_directory), os.environ.get("LD_LIBRARY_PATH")]))
    return {"CUDA_PATH": str(cuda_path), "LD_LIBRARY_PATH": search_path}


def run_on_mock(command: list[str], environment: dict[str, str], allowed_statuses: set[int]) -> int:
    """Returns the number of kernels that `command` compiled, and exits if one failed."""
    with tempfile.NamedTemporaryFile("r") as log:
        environment = environment | {"MOCK_CUDA_LOG": log.name}
        process = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        events = log.read().splitlines()
    failures = [event for event in dict.fromkeys(events) if event.startswith("error")]
    if match := FAILURE_PATTERN.search(process.stdout):
        failures.append(f"the output contains {match[0]!r}")
    if process.returncode not in allowed_statuses:
        failures.append(f"exit status {process.returncode}")
    if not any(event.startswith("loaded") for event in events):
        failures.append("no kernel was loaded")
    if failures:
        setting = f"MOCK_CUDA_COMPUTE_CAPABILITY={environment['MOCK_CUDA_COMPUTE_CAPABILITY']}"
        output = process.stdout[:MAX_OUTPUT_LENGTH]
        raise SystemExit(f"{output}\nfailed: {setting} {' '.join(command)}\n{'; '.join(failures)}")
    return sum(event.startswith("compiled") for event in events)


def list_commands(halflit: Halflit, compute_capability: int, models: list[str]) -> Iterator[tuple[list[str], set[int]]]:
    """Yields each command with its allowed exit statuses."""
    for precision in PRECISIONS[compute_capability]:
        # Status 1 is the numerical mismatch.
        yield [str(halflit.binary), "check", "--device=cuda", f"--set=train.precision={precision}"], {0, 1}
    for method, model in product(METHODS, models):
        keys = TRAINING_KEYS | {"method.name": method, "model.name": model}
        yield halflit.command(keys, "--out", halflit.new_folder()), {0}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="halflit, built with --features cuda")
    parser.add_argument("--compute-capabilities", nargs="+", type=int, choices=PRECISIONS, default=list(PRECISIONS))
    parser.add_argument("--models", nargs="+", default=MODELS)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        halflit = Halflit(args.binary.resolve(), "cuda", Path(temporary_directory))
        mock_environment = QUIET | build_mock_driver(halflit.new_folder())
        print_header("Architecture", "Kernels compiled")
        for compute_capability in args.compute_capabilities:
            environment = mock_environment | {
                "MOCK_CUDA_COMPUTE_CAPABILITY": str(compute_capability),
                # Empty caches, so that every kernel is compiled, and nothing is remembered about the mock.
                "XDG_CACHE_HOME": str(halflit.new_folder()),
                "HALFLIT_CACHE": str(halflit.new_folder()),
            }
            commands = list_commands(halflit, compute_capability, args.models)
            kernel_count = sum(run_on_mock(command, environment, statuses) for command, statuses in commands)
            print_row(f"sm_{compute_capability}", kernel_count)
            if not kernel_count:
                raise SystemExit(f"NVRTC compiled no kernel for sm_{compute_capability}")


if __name__ == "__main__":
    main()
