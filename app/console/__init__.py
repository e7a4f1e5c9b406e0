"""The operator's console: a web server that calls the jobs, and the page that it serves."""
