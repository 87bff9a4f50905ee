"""Writes each function's output to functions/<name>.log as it appears; MiniStack holds it back until the end."""

from types import SimpleNamespace

from ministack.core.lambda_runtime import ProvidedWorker

from bed.emulator.plugins import Emulator, around


def install(emulator: Emulator) -> None:
    folder = emulator.bed.dir / "functions"
    folder.mkdir(exist_ok=True)

    @around(ProvidedWorker, "_pump_output")
    def copy_output(original, worker, stream, queue):
        with (folder / f"{worker.func_name}.log").open("ab", buffering=0) as log:

            def readline() -> bytes:
                log.write(line := stream.readline())
                return line

            original(worker, SimpleNamespace(readline=readline, close=stream.close), queue)
