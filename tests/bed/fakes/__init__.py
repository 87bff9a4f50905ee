"""Fakes of what MiniStack lacks. The launcher calls `install(emulator)` of every module here."""
