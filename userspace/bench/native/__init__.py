"""The native benchmark: the library beside the device's limit and its peers."""
