"""Work on a whole folder: scanning, finding, exporting and the report."""
