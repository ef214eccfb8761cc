from jaxrank.cli import main

main()
