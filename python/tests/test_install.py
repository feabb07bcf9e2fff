"""Installs the package in each way that docs/python.md gives, where there is no PyTorch."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from helpers import ROOT, snippets

(COMMANDS,) = snippets("python.md", "sh")
FROM_AN_SDIST = (
    "pip install build && python -m build --sdist --outdir ../sdist python && pip install ../sdist/samplestore-*.tar.gz"
)


@pytest.fixture(scope="module")
def programs(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, symlinks=True)
    pip = folder / "bin/pip"
    pip.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m pip --python "{folder}/bin/python" "$@"\n')
    pip.chmod(0o755)
    return folder / "bin"


@pytest.mark.parametrize("command", [*COMMANDS.splitlines(), FROM_AN_SDIST], ids=["folder", "git", "wheel", "sdist"])
def test_installing(programs: Path, tmp_path: Path, command: str) -> None:
    environment = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "SAMPLESTORE_STORECTL")}
    environment |= {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "PIP_NO_COMPILE": "0"}
    clone = tmp_path / "clone"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".git", ".*_cache", "bin", "dist", "*.db"))
    commit = "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm test"
    subprocess.run(
        f"{commit} && pip uninstall -qy samplestore && {command}", shell=True, cwd=clone, env=environment, check=True
    )
    shutil.rmtree(clone)

    def run(*args: str) -> str:
        return subprocess.check_output(args, cwd=tmp_path, env={"PATH": str(programs)}, text=True)  # without Go

    assert len(run("python", "-c", snippets("python.md", "python")[0]).splitlines()) == 2 * 32
    assert run("storectl", "get", "data.db", "reviews", "r7") == "review 7\n"
    release = run("python", "-c", "import samplestore; print(samplestore.__version__)").strip()
    assert run("storectl", "--version").startswith(f"storectl {release} ")
    assert len(list(programs.parent.glob("lib/*/site-packages/samplestore/py.typed"))) == 1
    (notices,) = programs.parent.glob("lib/*/site-packages/samplestore/bin/NOTICES.txt")
    assert "go.etcd.io/bbolt" in notices.read_text()
    assert not list(programs.parent.glob("lib/*/site-packages/torch"))
