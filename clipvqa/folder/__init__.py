"""Jobs on a whole folder: scanning it into a file, and finding photos in it."""
