"""What a finished run says about itself: checks, tables, plots and the page.

It may import `store` and what that may.
"""
