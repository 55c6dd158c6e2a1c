"""Speech to text in Wyoming, the voice protocol of Home Assistant."""
