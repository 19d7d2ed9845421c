# Temporal's dynamic settings. None is needed, but the server wants the file.
{}
