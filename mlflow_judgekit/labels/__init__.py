"""People's labels: in files, on traces and in review queues."""
