import sys

from recurra.apps.cli import main

main(["translate", *sys.argv[1:]])
