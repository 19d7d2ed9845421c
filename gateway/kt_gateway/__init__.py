"""The daemon that joins creatures to chat platforms. Its interface is the `kt-gateway` command."""

__all__: list[str] = []
