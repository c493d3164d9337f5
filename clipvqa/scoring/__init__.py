"""The recipes: how a question's candidates are chosen, and how an image decides between them."""
