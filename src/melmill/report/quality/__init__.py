"""What spoils training silently, judged from what extraction has put into the indexes."""
