from jaxlogreg.cli import main

main()
