"""`python -m jitscope`."""

from jitscope.cli.main import main

raise SystemExit(main())
