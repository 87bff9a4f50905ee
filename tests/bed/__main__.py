"""Starts and stops the test bed."""

import argparse
import subprocess
import sys

from bed import lifecycle, paths
from bed.state import outside_env


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bed", description=__doc__)
    commands = parser.add_subparsers(dest="action", required=True)
    up = commands.add_parser("up", help="start a bed, leave it running and write .local/env")
    run = commands.add_parser("run", help="run one command under a fresh bed")
    for starter in (up, run):
        starter.add_argument("--no-aws", action="store_true", help="leave out the AWS emulator")
        starter.add_argument("--charts", metavar="DIR", help="also serve DIR/catalog and DIR/crds (default: $CHARTS)")
        starter.add_argument("--watch-cache", action="store_true", help="turn the API server's watch cache on")
    run.add_argument("command", nargs="+")
    commands.add_parser("down", help="stop the bed that was left running")
    return parser.parse_args()


def main() -> int:
    options = parse()
    if options.action == "down":
        print("Stopped the test bed." if lifecycle.stop() else "No test bed is running.")
        return 0
    aws, corpus = not options.no_aws, paths.chart_corpus(options.charts)
    if options.action == "up":
        with lifecycle.keepable(aws, corpus, options.watch_cache) as supervisor:
            supervisor.keep()
        print("The test bed is up. Use it with `. .local/env`, and stop it with `make down`.")
        return 0
    with lifecycle.fresh(aws, corpus, options.watch_cache) as bed:
        return subprocess.call(options.command, env={**outside_env(), **bed.env()})


try:
    sys.exit(main())
except (lifecycle.BedError, FileNotFoundError) as error:
    sys.exit(f"error: {error}")
except KeyboardInterrupt:
    sys.exit(130)
