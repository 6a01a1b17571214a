//! The README and the tutorial, as written.
