"""Pictures of images, as text, PNG and HTML."""
