"""A hermes process with its plug-ins loaded and no model.

Each line of input is `[id, expression, values]`. It is evaluated on a thread of its own, and answered with a line.
"""

import json
import os
import sys
import threading
import time
import traceback

import interface

if "--as-released" not in sys.argv:
    interface.add()

from gateway.session_context import set_session_vars
from hermes_cli import plugins
from tools import file_tools, process_registry, terminal_tool  # noqa: F401 (they register their tools)
from tools.interrupt import set_interrupt
from tools.registry import registry

answers, sys.stdout = sys.stdout, sys.stderr
one_at_a_time = threading.Lock()
working = set()
environments = {}


def tool(name, arguments):
    return json.loads(registry.dispatch(name, arguments))


def interrupt():
    for thread in working - {threading.get_ident()}:
        set_interrupt(True, thread)


def open_task(task, chat="", image=None):
    """As later releases do for each of a gateway's chats."""
    set_session_vars(session_key=chat)
    provider = interface.providers["sandkeeper"]
    environments[task] = provider.create_environment(cwd="/root", timeout=180, task_id=task, image=image)


def fork_a_worker():
    """As hermes' batch runner does. The worker lives until it is killed."""
    if pid := os.fork():
        return pid
    os.closerange(0, 3)
    time.sleep(600)
    os._exit(0)


def answer(number, expression, values):
    working.add(threading.get_ident())
    try:
        reply = {"id": number, "value": eval(expression, {**globals(), **values})}
    except Exception:
        reply = {"id": number, "error": traceback.format_exc()}
    working.discard(threading.get_ident())
    set_interrupt(False)
    with one_at_a_time:
        print(json.dumps(reply), file=answers, flush=True)


plugins.discover_plugins()
for line in sys.stdin:
    threading.Thread(target=answer, args=json.loads(line), daemon=True).start()
