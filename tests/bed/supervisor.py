"""The process that owns a bed. It hosts the chart server and the stand-ins, and ends every child when it ends."""

import argparse
import dataclasses
import fcntl
import json
import logging
import os
import shutil
import signal
import sys
import threading
import time
from pathlib import Path

from bed import control_plane, emulator, standins
from bed.charts import Charts
from bed.kube import Kube
from bed.processes import Children, free_ports
from bed.state import Bed
from bed.waiting import wait_for
from bed.web import Server

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def boot(bed: Bed, children: Children) -> None:
    (bed.dir / "tmp").mkdir()
    (bed.dir / "sam").mkdir()
    # Otherwise the SAM CLI looks online for a newer release.
    (bed.dir / "sam/metadata.json").write_text(json.dumps({"lastVersionCheck": time.time(), "telemetryEnabled": False}))
    control_plane.write_files(bed)
    bed.save()
    if bed.aws_url and not bed.guest:
        emulator.start(bed, children)
    control_plane.start(bed, children)
    if not bed.guest:
        Server(Charts(bed).respond, int(bed.charts_url.rpartition(":")[2]))
    standins.start(bed)
    if bed.aws_url and not bed.guest:
        emulator.connect(bed, children)
    kube = Kube(bed, "standins")
    wait_for(lambda: children.check() or kube.get("ServiceAccount", "default", "default"), "the controllers", 300)


def watch_owner() -> None:
    """Standard input ends when the owner is gone, however it went. A detaching owner writes to it first."""
    if not os.read(sys.stdin.fileno(), 1):
        os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--no-aws", action="store_true")
    parser.add_argument("--corpus")
    parser.add_argument("--watch-cache", action="store_true")
    parser.add_argument("--guest", nargs=3, metavar=("HOST", "CLUSTER", "REGION"))
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(name)s %(message)s")
    # Socket paths are limited to 107 bytes, so they are relative to this folder.
    os.chdir(options.folder)

    api, charts, aws = free_ports(3)
    aws_url = None if options.no_aws else f"http://127.0.0.1:{aws}"
    urls = f"https://127.0.0.1:{api}", f"http://127.0.0.1:{charts}", aws_url
    bed = Bed(options.folder, *urls, options.corpus, options.watch_cache)
    if options.guest:
        host, cluster, region = options.guest
        own = {"dir": bed.dir, "api_url": bed.api_url, "cluster_name": cluster, "region": region}
        bed = dataclasses.replace(Bed.load(Path(host)), **own, watch_cache=False, guest=True)
    children = Children(bed.dir)
    with (bed.dir / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        print(os.getpid(), file=lock, flush=True)
        try:
            for stop in STOP_SIGNALS:
                signal.signal(stop, lambda *_: sys.exit())
            threading.Thread(target=watch_owner, daemon=True).start()
            boot(bed, children)
            (bed.dir / "ready").touch()
            while True:
                time.sleep(1)
                children.check()
        finally:
            for stop in STOP_SIGNALS:
                signal.signal(stop, signal.SIG_IGN)
            children.kill_all()
            for scratch in ("tmp", "cache"):
                shutil.rmtree(bed.dir / scratch, ignore_errors=True)


if __name__ == "__main__":
    main()
