from streameval.cli.main import main

main()
