"""The search chooses output tokens. It sees a model only through a backend's encode and step."""
