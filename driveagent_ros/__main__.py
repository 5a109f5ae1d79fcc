from driveagent_ros.cli.main import main

main()
