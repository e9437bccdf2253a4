import sys

from recurra.apps.cli import main

main(["forecast", *sys.argv[1:]])
