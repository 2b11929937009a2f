"""Ranks tools by how well they fit a request, so that the model is shown only the best."""
