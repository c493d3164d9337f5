"""From a question to its template, candidates and prompts. Nothing here sees an image."""
