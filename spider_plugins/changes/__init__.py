"""What a refresh has found: new, changed and gone pages, and changes.html."""
