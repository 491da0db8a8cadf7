"""Whether one workflow stays in n8n, is split, or moves into the application's own queue."""
