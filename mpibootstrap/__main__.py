from mpibootstrap.cli.main import main

main()
