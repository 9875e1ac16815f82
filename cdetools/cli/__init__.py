"""The `cdelib` command: arguments in, text out. Each command imports its heavy needs only when it runs."""
