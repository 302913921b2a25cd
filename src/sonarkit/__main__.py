from sonarkit.cli import main

main()
