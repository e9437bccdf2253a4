import sys

from recurra.apps.cli import main

main(["classify", *sys.argv[1:]])
