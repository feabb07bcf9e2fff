"""Puts the storectl binary in a wheel, and the Go source in an sdist."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BINARY = "src/samplestore/bin/storectl"
GO_FOLDERS = ["cmd", "codec", "index", "internal", "migrations", "pool", "sampler", "store"]


class GoBuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        module = root / "go" if (root / "go").is_dir() else root.parent  # in an sdist, or in a clone
        if not (module / "go.mod").is_file():
            raise RuntimeError(f"{module} lacks the Go source; install from a whole clone")
        if self.target_name == "sdist":
            for file in go_source(module):
                build_data["force_include"][str(file)] = f"go/{file.relative_to(module)}"
            return
        build(module, root / BINARY, self.metadata.version)
        build_data["artifacts"].append(f"{Path(BINARY).parent}/*")
        build_data["force_include"][str(module / "LICENSE")] = "samplestore/bin/LICENSE"
        build_data.update(pure_python=False, tag=f"py3-none-{platform_tag()}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self.target_name == "wheel" and version != "editable":
            shutil.rmtree((Path(self.root) / BINARY).parent)


def go_source(module: Path) -> list[Path]:
    files = [module / name for name in ("go.mod", "go.sum", "LICENSE")]
    for folder in GO_FOLDERS:
        files += [f for f in (module / folder).rglob("*") if f.suffix in (".go", ".s", ".h")]
    return [file for file in files if not file.name.endswith("_test.go")]


def build(module: Path, binary: Path, release: str) -> None:
    if sys.platform not in ("linux", "darwin"):
        raise RuntimeError("the samplestore package runs on Linux and macOS; on Windows, use WSL")
    if not shutil.which("go"):
        raise RuntimeError("building samplestore needs Go 1.27 or later on PATH; or install a wheel")
    flags = ["-trimpath", "-buildvcs=false", f"-ldflags=-s -w -X main.release={release}"]
    environment = {**os.environ, "CGO_ENABLED": "0"}
    subprocess.run(["go", "build", *flags, "-o", binary, "./cmd/storectl"], cwd=module, env=environment, check=True)
    notices = ["./internal/notices", str(binary), str(binary.with_name("NOTICES.txt"))]
    subprocess.run(["go", "run", "-trimpath", *notices], cwd=module, env=environment, check=True)


def platform_tag() -> str:
    """The binary is static, so on Linux any C library will do."""
    machine = platform.machine()
    if sys.platform == "darwin":
        return f"macosx_12_0_{machine}"
    return f"manylinux2014_{machine}.musllinux_1_1_{machine}"
