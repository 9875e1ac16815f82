from cdelib.cli import main

raise SystemExit(main())
