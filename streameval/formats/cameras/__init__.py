"""Files of posed cameras with their lenses and image sizes."""
