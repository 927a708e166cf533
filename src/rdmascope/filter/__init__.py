"""Display filters: text to syntax (`parser`), and syntax to a mask over a batch (`evaluate`)."""
