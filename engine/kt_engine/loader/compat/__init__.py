"""KohakuTerrarium's keys, tool names and built-in plugins, in our terms."""
