"""From a fresh clone, with only Python: install into `.venv`, then run the demo or the tests.

python scripts/start.py demo [options of `neuronet demo`]
python scripts/start.py test [options of pytest]
"""

import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TASKS = {
    "demo": ("cpu", ["-m", "neuronet.scripts.cli", "demo"]),
    "test": ("cpu,cluster,test", ["-m", "pytest"]),
}


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] not in TASKS:
        sys.exit(__doc__)
    extras, task = TASKS[arguments[0]]
    programs = ROOT / ".venv" / ("Scripts" if sys.platform == "win32" else "bin")
    if not any(programs.glob("pip*")):
        venv.create(ROOT / ".venv", with_pip=True)
    python = str(programs / "python")
    print(f"Installing into {ROOT / '.venv'}. The first time this downloads about 1 GB.", file=sys.stderr, flush=True)
    install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", f".[{extras}]"]
    return subprocess.call(install, cwd=ROOT) or subprocess.call([python, *task, *arguments[1:]], cwd=ROOT)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
