from recurra.apps.cli import main

main()
