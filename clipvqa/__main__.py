from clipvqa.cli import main

main()
