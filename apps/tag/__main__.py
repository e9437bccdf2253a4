import sys

from recurra.apps.cli import main

main(["tag", *sys.argv[1:]])
