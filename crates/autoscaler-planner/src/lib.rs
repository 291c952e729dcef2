//! Judges from observations what size a job should be.
