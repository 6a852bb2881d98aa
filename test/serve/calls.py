"""calls.py sync|async: makes the calls of E2B's Python SDK, and prints the name of each group that passes."""

import asyncio
import contextlib
import inspect
import io
import os
import sys

import e2b
import httpx

IS_ASYNC = sys.argv[1] == "async"
Sandbox = e2b.AsyncSandbox if IS_ASYNC else e2b.Sandbox
PATIENT = {"request_timeout": 170}


async def done(value):
    return await value if inspect.isawaitable(value) else value


@contextlib.contextmanager
def raises(kind, words=""):
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


async def until(condition):
    async with asyncio.timeout(60):
        while not await done(condition()):
            await asyncio.sleep(0.1)


async def output(box, command, **options):
    return (await done(box.commands.run(command, **options))).stdout.strip()


async def stream_input(module, pid, chunks):
    if not IS_ASYNC:
        return module.stream_input(pid, chunks)
    async with module.stream_input(pid) as handle:
        for chunk in chunks:
            await handle.send(chunk)


async def commands(box):
    assert await output(box, "echo $GREETING $OWN $PWD", envs={"OWN": "own"}, cwd="/tmp") == "héllo own /tmp"
    assert await output(box, "echo $0", shell=["/bin/sh", "-c"], user="root") == "/bin/sh"
    with raises(e2b.CommandExitException, "code 3"):
        await output(box, "exit 3")
    with raises(e2b.TimeoutException):
        await output(box, "sleep 600", timeout=1)
    with raises(e2b.InvalidArgumentException, "/nowhere"):
        await output(box, "true", cwd="/nowhere")
    with raises(e2b.NotFoundException):
        await done(box.commands.connect(999999))

    first = await done(box.commands.run("cat", background=True, stdin=True, timeout=0))
    await done(first.disconnect())
    assert (first.pid, ["-l", "-c", "cat"]) in [(it.pid, it.args) for it in await done(box.commands.list())]
    again = await done(box.commands.connect(first.pid))
    await done(box.commands.send_stdin(first.pid, "one "))
    await stream_input(box.commands, first.pid, ["two ", b"3" * 300_000])
    await done(again.close_stdin())
    assert (await done(again.wait())).stdout == "one two " + "3" * 300_000
    sleeper = await done(box.commands.run("sleep 600", background=True))
    assert [await done(sleeper.kill()), await done(sleeper.kill())] == [True, False]


async def terminals(box):
    screen = bytearray()
    at_start, at_wait = ({"on_data": screen.extend}, {}) if IS_ASYNC else ({}, {"on_pty": screen.extend})
    first = await done(box.pty.create(e2b.PtySize(rows=30, cols=90), **at_start))
    await done(first.disconnect())
    terminal = await done(box.pty.connect(first.pid, **at_start))
    await done(box.pty.resize(terminal.pid, e2b.PtySize(rows=40, cols=100)))
    await stream_input(box.pty, terminal.pid, [b"stty ", b"size; "])
    await done(box.pty.send_stdin(terminal.pid, b"exit\n"))
    await done(terminal.wait(**at_wait))
    assert b"40 100" in screen, screen
    other = await done(box.pty.create(e2b.PtySize(rows=30, cols=90), **at_start))
    assert await done(box.pty.kill(other.pid))


async def files(box):
    data = os.urandom(2**20)
    for content, options in [(data, {}), (io.BytesIO(data), {}), (data, {"gzip": True})]:
        await done(box.files.remove("in"))
        assert (await done(box.files.write("in/blob", content, **options))).path == "/workspace/in/blob"
        assert await done(box.files.read("in/blob", format="bytes", **options)) == data
    await done(box.files.write_files([{"path": "in/ä", "data": "ü"}, {"path": "in/empty", "data": ""}]))
    assert [await done(box.files.read(name)) for name in ("in/ä", "in/empty")] == ["ü", ""]
    assert [await done(box.files.make_dir("in/dir")), await done(box.files.make_dir("in/dir"))] == [True, False]
    assert (await done(box.files.rename("in/blob", "in/dir/blob"))).size == len(data)
    assert [it.name for it in await done(box.files.list("in", depth=2))] == ["dir", "blob", "empty", "ä"]
    info = await done(box.files.get_info("in/dir"))
    assert (info.type, info.owner, info.mode) == (e2b.FileType.DIR, "root", 0o755), info
    assert [await done(box.files.exists(name)) for name in ("in/dir", "in/blob")] == [True, False]
    with raises(e2b.FileNotFoundException):
        await done(box.files.read("missing"))
    with raises(e2b.FileNotFoundException):
        await done(box.files.list("missing"))
    with raises(e2b.InvalidArgumentException):
        await done(box.files.read("in"))
    httpx.post(box.upload_url("signed", use_signature_expiration=600), files={"file": b"by URL"}).raise_for_status()
    assert httpx.get(box.download_url("signed")).text == "by URL"


async def watching(box):
    events = []
    watch = await done(box.files.watch_dir("/tmp", **({"on_event": events.append} if IS_ASYNC else {})))
    await output(box, "echo >/tmp/new")

    def has_written():
        events.extend([] if IS_ASYNC else watch.get_new_events())
        return any((it.name, it.type) == ("new", e2b.FilesystemEventType.WRITE) for it in events)

    await until(has_written)
    await done(watch.stop())


async def snapshots(box):
    snapshot = await done(box.create_snapshot())
    assert await done(box.list_snapshots().next_items()) == [snapshot]
    copy = await done(Sandbox.create(snapshot.snapshot_id, **PATIENT))
    assert await done(Sandbox.delete_snapshot(snapshot.snapshot_id))
    (twin,) = await done(copy.fork())
    assert await output(twin, "echo $(cat signed) $GREETING") == "by URL héllo"
    assert [await done(copy.kill()), await done(twin.kill())] == [True, True]


async def lifecycle(box):
    async def listed(**query):
        pages = Sandbox.list(e2b.SandboxQuery(metadata={"run": f"{sys.argv[1]} & 100%"}, **query))
        return [it.sandbox_id for it in await done(pages.next_items())]

    assert (await done(create())).sandbox_id == box.sandbox_id
    await done(box.set_timeout(7200))
    info = await done(box.get_info())
    assert (info.end_at - info.started_at).total_seconds() > 7200
    assert (await done(box.get_metrics()))[0].mem_used > 0
    await done(box.update_network({"allow_internet_access": False}))
    assert [await done(box.pause()), await done(box.pause()), await done(box.is_running())] == [True, False, False]
    assert [await listed(state=[state]) for state in (e2b.SandboxState.PAUSED, e2b.SandboxState.RUNNING)] == [
        [box.sandbox_id],
        [],
    ]
    with raises(e2b.SandboxNotRunningException):
        await output(box, "true")
    assert await output(await done(Sandbox.connect(box.sandbox_id, **PATIENT)), "cat signed") == "by URL"

    await done(box.set_paused_retention(600))
    await done(box.pause())
    assert (await done(box.get_info())).paused_expires_at is not None
    assert [await done(box.kill()), await done(box.kill()), await listed()] == [True, False, []]
    with raises(e2b.SandboxNotFoundException):
        await done(Sandbox.connect(box.sandbox_id))
    with raises(e2b.SandboxNotRunningException):
        await done(box.files.read("signed"))


async def refusals(_):
    with raises(e2b.AuthenticationException):
        await done(Sandbox.create(api_key="e2b_" + "0" * 40))
    with raises(e2b.SandboxException, "no template or snapshot other"):
        await done(Sandbox.create("other"))
    with raises(e2b.SandboxException, "does not offer a size"):
        await done(Sandbox.create(memory_mb=65536))
    with raises(e2b.SandboxException, "does not offer hiding"):
        await done(Sandbox.create(network={"expose_localhost_ports": False}))
    template = e2b.AsyncTemplate if IS_ASYNC else e2b.Template
    with raises(e2b.BuildException, "does not offer building"):
        await done(template.build(template().from_image("debian"), "mine"))


def create():
    return Sandbox.create(
        timeout=3600,
        envs={"GREETING": "héllo"},
        metadata={"run": f"{sys.argv[1]} & 100%"},
        network={"allow_public_traffic": None, "expose_localhost_ports": True},
        idempotency_key=f"the-{sys.argv[1]}-run",
        **PATIENT,
    )


async def main():
    box = await done(create())
    for group in (commands, terminals, files, watching, snapshots, lifecycle, refusals):
        await group(box)
        print(group.__name__)


asyncio.run(main())
