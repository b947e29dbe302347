"""These passes approximate the model, so export measures their quality before it keeps them."""
