"""The crops and methods that ship with plantlit. They use its public API, as any plugin would."""
