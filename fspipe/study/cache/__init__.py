"""The disk cache, through which runs resume and the jobs of a sweep share work."""
