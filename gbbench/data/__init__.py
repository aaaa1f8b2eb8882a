"""Tables: reading, typing, generating."""
