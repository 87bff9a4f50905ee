"""Functions' processes: their output goes to functions/<name>.log as it appears, and their deaths get Lambda's name."""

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

    # A code update kills MiniStack's workers even as they start, and it calls that Runtime.Unknown.
    @around(ProvidedWorker, "_await_init")
    def name_an_early_exit(original, worker, *arguments, **options):
        try:
            original(worker, *arguments, **options)
        except RuntimeError as error:
            if "exited during init" in str(error):
                error.error_type = "Runtime.ExitError"
            raise
