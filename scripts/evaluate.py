from kindling.commands.cli import run

if __name__ == "__main__":
    run("evaluate")
