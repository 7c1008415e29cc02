// Inline code that is loaded with no source is appended to this file.
