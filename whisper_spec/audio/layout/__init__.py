"""Where the recordings lie in a file's bytes. FFmpeg believes the first header, and loses what that leaves out."""
