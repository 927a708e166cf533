"""Logs, name maps and counter snapshots, which `--with` reads beside a capture or in place of one."""
