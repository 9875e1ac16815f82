from cdetools.cli.main import main

raise SystemExit(main())
