"""Images, tables and the VQA formats."""
