from kindling.commands.cli import main

main()
