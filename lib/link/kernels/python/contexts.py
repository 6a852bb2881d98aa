"""Keeps the records of the contexts. It takes one request as JSON, and prints the reply."""

from __future__ import annotations

import errno
import importlib.util
import json
import os
import shutil
import socket
import sys
import time
from pathlib import Path
from typing import Any, Dict

FORMAT = 1
AWAIT_SECONDS = 1

Json = Dict[str, Any]
folder, run_folder = Path(sys.argv[1]), Path(sys.argv[2])


def read(context: Path) -> Json | None:
    try:
        record = json.loads((context / "record").read_bytes())
    except (OSError, ValueError):
        return None
    return record if isinstance(record, dict) else None


def records() -> list[Json]:
    return list(filter(None, map(read, folder.parent.glob("*"))))


def create(name: str, most: int) -> Json:
    if importlib.util.find_spec("ipykernel") is None:
        return {"refusal": "no-kernel", "python": sys.executable}
    if read(folder) is None:
        if len(records()) >= most:
            return {"refusal": "too-many"}
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f"draft.{os.getpid()}"
        draft.write_text(json.dumps({"format": FORMAT, "name": name, "cwd": os.getcwd()}))
        draft.replace(folder / "record")
    return {"record": read(folder)}


def is_listening() -> bool:
    deadline = time.monotonic() + AWAIT_SECONDS
    while time.monotonic() < deadline:
        try:
            os.chdir(run_folder)
            with socket.socket(socket.AF_UNIX) as tender:
                tender.connect("cells")
            return True
        except OSError:
            time.sleep(0.02)
    return False


def answer(request: Json) -> Json:
    action, record = request["action"], read(folder)
    if action == "list":
        return {"records": records()}
    if record and record.get("format") != FORMAT:
        return {"refusal": "newer"}
    if action == "create":
        return create(request["name"], request["most"])
    if action == "await":
        return {"isListening": is_listening()}
    if record is None:
        return {"refusal": "missing"}
    if action == "restart":
        (folder / "used").unlink(missing_ok=True)
    else:
        for path in folder, run_folder, folder.parent.parent / "jobs" / request["job"]:
            shutil.rmtree(path, ignore_errors=True)
    return {}


try:
    print(json.dumps(answer(json.load(sys.stdin))))
except OSError as error:
    print(json.dumps({"refusal": "file", "code": errno.errorcode.get(error.errno or 0), "message": error.strerror}))
