"""The local page: read what the user did, call the library, show the result."""
