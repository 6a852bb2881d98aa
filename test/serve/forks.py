"""Prepares a sandbox, scores a guess in each of forty forks of it, and prints the scores."""

import asyncio
import json

from e2b import AsyncSandbox

SCORER = "echo $1 >>guesses; echo $(( ($(cat /etc/answer) - $1) ** 2 )) $(wc -l <guesses)"


async def score(box, guess):
    result = await box.commands.run(f"bash score.sh {guess}", timeout=0)
    await box.kill()
    return [int(word) for word in result.stdout.split()]


async def main():
    prepared = await AsyncSandbox.create(timeout=3600, request_timeout=800)
    await prepared.files.write("score.sh", SCORER)
    await prepared.commands.run("echo 17 >/etc/answer")
    # The SDK takes twenty at a time.
    forks = [fork for _ in range(2) for fork in await prepared.fork(count=20, timeout=3600)]
    await prepared.kill()
    print(json.dumps(await asyncio.gather(*(score(box, guess) for guess, box in enumerate(forks)))))


asyncio.run(main())
