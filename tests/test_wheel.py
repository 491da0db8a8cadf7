import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from advisor.procedures.library import load_procedures

ROOT = Path(__file__).parents[1]
USE = """
import advisor.procedures.library as library
from advisor.cli.main import main
from advisor.actions.demo import get_recording_path
print(library.BUILTIN_DIRECTORY, len(library.load_procedures()))
main(["diagnose", "--replay", str(get_recording_path("no-worker"))])
"""


def test_the_wheel_carries_every_file_and_works_outside_the_checkout(tmp_path):
    with zipfile.ZipFile(next(WheelBuilder(str(ROOT)).build(directory="dist"))) as wheel:
        wheel.extractall()
    files = (path for path in (ROOT / "advisor").rglob("*.*") if path.suffix != ".pyc")
    assert [path for path in files if not path.relative_to(ROOT).exists()] == []
    result = subprocess.run([sys.executable, "-c", USE], capture_output=True, text=True)
    assert result.stdout.startswith(f"{tmp_path / 'advisor'} {len(load_procedures())}\n")
    assert "No worker is connected" in result.stdout
