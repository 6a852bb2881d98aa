"""code_cells.py sync|async SANDBOX_ID. Every call of e2b-code-interpreter, and the errors that it raises."""

import asyncio
import base64
import inspect
import sys
from collections.abc import Callable
from typing import Any

from e2b_code_interpreter import AsyncSandbox, NotFoundException, Sandbox, SandboxException, TimeoutException

PATIENT = {"timeout": 170}


async def done(result: Any) -> Any:
    """The two SDKs differ only in this."""
    return await result if inspect.isawaitable(result) else result


async def failure_of(call: Callable[[], Any]) -> Exception:
    try:
        await done(call())
    except Exception as error:
        return error
    raise AssertionError("It did not fail.")


async def value_of(box: Any, code: str, **options: Any) -> str:
    execution = await done(box.run_code(code, **PATIENT, **options))
    assert execution.error is None, execution.error
    return execution.text


async def analyse_a_csv(box: Any) -> None:
    await done(box.files.write("sales.csv", "region,sales\nnorth,10\nsouth,30\nnorth,5\n"))
    assert await value_of(box, "import pandas\ndf = pandas.read_csv('sales.csv')\nlen(df)") == "3"
    table = await done(box.run_code("totals = df.groupby('region').sum()\ntotals", **PATIENT))
    assert "<td>15</td>" in table.results[0].html
    data = await done(box.run_code("totals.sales.to_dict()", **PATIENT))
    assert data.results[0].json == {"north": 15, "south": 30}
    [plot] = (await done(box.run_code("totals.plot.bar();", **PATIENT))).results
    assert base64.b64decode(plot.png, validate=True).startswith(b"\x89PNG\r\n")
    assert not plot.is_main_result


async def stream(box: Any) -> None:
    seen: dict[str, list[Any]] = {"on_stdout": [], "on_stderr": [], "on_result": [], "on_error": []}
    code = (
        "import sys\nprint('a\\u2028é')\nprint('oh', file=sys.stderr)\ndisplay({'text/csv': 'a,b'}, raw=True)\nmissing"
    )
    execution = await done(box.run_code(code, **PATIENT, **{name: got.append for name, got in seen.items()}))
    assert "".join(message.line for message in seen["on_stdout"]) == "".join(execution.logs.stdout) == "a\u2028é\n"
    assert "".join(message.line for message in seen["on_stderr"]) == "oh\n"
    assert [result.extra for result in seen["on_result"]] == [{"text/csv": "a,b"}]
    assert seen["on_error"] == [execution.error]
    assert (execution.error.name, execution.error.value) == ("NameError", "name 'missing' is not defined")
    assert execution.execution_count > 1
    read = "import os; os.environ['GREETING'] + os.environ['OWN']"
    assert await value_of(box, read, envs={"OWN": "!"}, language="python") == "héllo!"


async def use_contexts(box: Any) -> None:
    context = await done(box.create_code_context(cwd="/tmp", language="python"))
    assert (context.cwd, context.language) == ("/tmp", "python")
    assert await value_of(box, "'df' in dir()", context=context) == "False"
    assert {each.id for each in await done(box.list_code_contexts())} == {context.id, "default"}
    crash = await done(box.run_code("import os; os._exit(1)", context=context, **PATIENT))
    assert crash.error.name == "DeadKernelError"
    await done(box.restart_code_context(context))
    await done(box.remove_code_context(context))
    assert isinstance(await failure_of(lambda: box.run_code("1", context=context)), NotFoundException)
    assert isinstance(await failure_of(lambda: box.restart_code_context(context)), NotFoundException)
    assert isinstance(await failure_of(lambda: box.remove_code_context(context)), NotFoundException)


async def fail(box: Any) -> None:
    assert isinstance(await failure_of(lambda: box.run_code("while True: pass", timeout=1)), TimeoutException)
    assert await value_of(box, "len(df)") == "3"
    for call in lambda: box.run_code("1", language="r"), lambda: box.create_code_context(language="java"):
        error = await failure_of(call)
        assert isinstance(error, SandboxException) and "any language but Python" in str(error), error


async def main(kind: str, sandbox_id: str) -> None:
    sdk = {"sync": Sandbox, "async": AsyncSandbox}[kind]
    box = await done(sdk.connect(sandbox_id, request_timeout=170))
    for step in analyse_a_csv, stream, use_contexts, fail:
        await step(box)
    print("done")


asyncio.run(main(*sys.argv[1:]))
