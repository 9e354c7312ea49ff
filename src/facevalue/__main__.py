from facevalue._cli.main import main

main()
