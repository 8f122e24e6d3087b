"""Tables, differences between images, and HTML pages."""
