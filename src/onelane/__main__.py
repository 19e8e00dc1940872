from onelane.cli.main import main

main()
