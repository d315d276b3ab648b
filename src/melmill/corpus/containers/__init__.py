"""What lies in containers and buckets, and paths that reach into them as into folders."""
