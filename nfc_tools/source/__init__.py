"""The only user of libclang: tokens, macros, the prelude and the kernel model."""
