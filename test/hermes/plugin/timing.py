"""timing.py IMAGE ROUNDS. For the benchmark: a command's median milliseconds through each backend, taking turns."""

import json
import statistics
import sys
import time

import interface
from hermes_cli.plugins import discover_plugins
from tools.environments.docker import DockerEnvironment

image, rounds = sys.argv[1], int(sys.argv[2])
interface.add()
discover_plugins()
environments = {
    "cli": DockerEnvironment(image=image, persist_across_processes=False),
    "ours": interface.providers["sandkeeper"].create_environment(cwd="/root", timeout=60),
}


def milliseconds(environment):
    start = time.perf_counter()
    result = environment.execute("echo ready", "/root", timeout=60, bounded_capture=True)
    assert (result["output"].strip(), result["returncode"]) == ("ready", 0), result
    return 1000 * (time.perf_counter() - start)


try:
    _warm_up, *samples = [{name: milliseconds(each) for name, each in environments.items()} for _ in range(rounds + 1)]
    print(json.dumps({name: statistics.median(sample[name] for sample in samples) for name in environments}))
finally:
    for environment in environments.values():
        environment.cleanup(force_remove=True)
    environments["cli"].wait_for_cleanup()
