"""The Python API: `Agent`, `Terrarium` and `SessionReader`."""
