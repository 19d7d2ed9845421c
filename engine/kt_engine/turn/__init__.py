"""One turn of one session. Start reading at `loop.py`."""
